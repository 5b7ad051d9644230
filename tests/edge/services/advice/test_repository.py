import csv
import io

from fieldcast_edge.services.advice import repository
from fieldcast_edge.services.advice.requests import WateredRequest
from tests.support.zones import HOUR, ORCHARD, START, VALVE


def test_log_lists_advice_reasons_and_reported_runs(start_gateway):
    gateway = start_gateway(VALVE + ORCHARD.replace("minutes = 60", "minutes = 15"))
    gateway.now += 1
    gateway.send_reading(0.3)
    gateway.now += 60
    gateway.send_confirmed_reading(0.2)
    gateway.now += 312
    gateway.send_valve_report(False, 312)
    gateway.now += HOUR / 2
    gateway.submit(WateredRequest(zone="orchard", time=gateway.now, seconds=720))
    repository.write_log_csv(gateway.records, file := io.StringIO())
    rows = list(csv.DictReader(io.StringIO(file.getvalue())))
    columns = ("action", "seconds", "ran_seconds", "outcome")
    assert [tuple(row[column] for column in columns) for row in rows] == [
        ("unknown", "0", "", ""),
        ("wait", "0", "", ""),
        ("wait", "0", "", ""),
        ("water", "900", "312", "reported by the valve"),
        ("wait", "0", "", ""),
        ("", "0", "720", "logged by hand"),
    ]
    assert "Depletion is 48 mm" in rows[3]["reason"]


def test_expired_advice_is_read_as_unknown(start_gateway):
    gateway = start_gateway()
    gateway.send_reading(0.2)
    assert repository.read_current_advice(gateway.records, "orchard", START + 299).seconds == 3600
    expired = repository.read_current_advice(gateway.records, "orchard", START + 300)
    assert (expired.action, expired.seconds, expired.run) == ("unknown", 0, 0)
