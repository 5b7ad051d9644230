import pytest

from fieldcast_edge.services.advice.requests import WateredRequest
from tests.support.zones import HOUR, ORCHARD, START, VALVE


def test_advised_water_is_not_credited(start_gateway):
    gateway = start_gateway()
    gateway.send_readings(0.2, hours=5)
    assert gateway.advice["depletion_mm"] == 48


def test_water_reported_by_valve_station_and_probe_is_credited_once(start_gateway):
    gateway = start_gateway(VALVE + ORCHARD)
    gateway.send_reading(0.2)
    gateway.now += HOUR
    # The valve's report is also stored as an irrigation reading of the station.
    assert gateway.send_valve_report(False, HOUR)["depletion_mm"] == 38
    for moisture in (0.21, 0.225):
        gateway.now += HOUR
        assert gateway.send_reading(moisture)["depletion_mm"] == 38


def test_probe_overrides_reported_water_after_the_infiltration_lag(start_gateway):
    gateway = start_gateway(ORCHARD + "paused = true")
    gateway.send_reading(0.2)
    request = WateredRequest(zone="orchard", time=START, seconds=7200)
    assert gateway.submit(request)["depletion_mm"] == 28
    gateway.send_readings(0.2, hours=13)
    assert gateway.advice["depletion_mm"] == 48


@pytest.mark.parametrize("interval_seconds", [60, 900, HOUR])
def test_rain_credit_is_independent_of_the_reading_interval(start_gateway, interval_seconds):
    gateway = start_gateway()
    gateway.send_reading(0.25)
    gateway.now += HOUR
    gateway.send_reading(0.25, rain=6)
    for _ in range(2 * HOUR // interval_seconds):
        gateway.now += interval_seconds
        assert gateway.send_reading(0.25, rain=0)["depletion_mm"] == 28 - 6
