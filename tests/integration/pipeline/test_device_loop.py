"""From device messages to a newly trained model on the same gateway."""

import json
import re

import numpy as np

from fieldcast_edge import table_csv
from fieldcast_edge.cli.main import main
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.times import SECONDS_PER_HOUR, format_hour
from tests.edge.sources.examples import EXAMPLES, INVALID_PAYLOADS
from tests.support import station

DEVICE_CONFIG = """
[devices]
north = { source = "chirpstack", id = "02005e1000000001" }
mast = { source = "weewx" }

[stations.north]
weather_from = "mast"
"""
TOLERANCES = {Quantity.SOIL_MOISTURE: 1e-4, Quantity.AIR_TEMPERATURE: 0.01, Quantity.RAIN: 0.01}


def make_uplink(hour, moisture):
    """Return the topic and payload of a Dragino probe's ChirpStack uplink."""
    example = EXAMPLES["chirpstack-lse01-numbers"]
    event = json.loads(example["payload"].replace("2026-07-14T10:20:00+00:00", format_hour(hour)))
    event["object"]["water_SOIL"] = f"{100 * moisture:.2f}"
    return example["topic"], event


def generate_device_messages(history):
    """Yield probe uplinks, and WeeWX records in US units with rain as a daily counter."""
    daily_rain_mm = 0.0
    for hour, row in enumerate(history.values.T.tolist(), history.start):
        daily_rain_mm = row[Quantity.RAIN] + (0 if hour % 24 == 1 else daily_rain_mm)
        record = {
            "dateTime": hour * SECONDS_PER_HOUR,
            "outTemp_F": row[Quantity.AIR_TEMPERATURE] * 1.8 + 32,
            "radiation_Wpm2": row[Quantity.IRRADIANCE],
            "dayRain_in": daily_rain_mm / 25.4,
        }
        yield "weather/loop", {key: str(value) for key, value in record.items()}
        yield make_uplink(hour, row[Quantity.SOIL_MOISTURE])


def wait_for_forecast(client, hour):
    return client.wait_for(
        "fieldcast/north/moisture", lambda message: message.json["origin"] == format_hour(hour)
    ).json


def test_model_trained_on_gateway_history_is_installed_and_used(
    broker, client, start_daemon, tmp_path, capsys
):
    history = station.slice_history("2015-08-10", 20)
    daemon = start_daemon(broker, config=station.make_site_config(history) + DEVICE_CONFIG)
    client.publish_all(generate_device_messages(history))
    starter_forecast = wait_for_forecast(client, history.end - 1)

    table_path, config_path = tmp_path / "history.csv", str(daemon.config_file)
    assert main(["history", config_path, "--station", "north", "-o", str(table_path)]) == 0
    [stored_history] = table_csv.read(table_path)
    stored = stored_history.get_range(history.start, history.end)
    assert history.values[Quantity.RAIN].sum() > 20
    for quantity, tolerance in TOLERANCES.items():
        # The first hour is skipped, because a counter's first value is only a baseline.
        expected = history.values[quantity, 1:]
        np.testing.assert_allclose(stored[quantity, 1:], expected, atol=tolerance)

    run_directory, model_directory = tmp_path / "run", tmp_path / "new"
    station.run_train_cli("train", "moisture", table_path, "--epochs", 1, "-o", run_directory)
    station.run_train_cli("export", run_directory, "--format", "tflite", "-o", model_directory)
    capsys.readouterr()
    assert main(["install", str(model_directory / "moisture.tflite"), config_path]) == 0
    installed_id = re.search(r"moisture-\w+", capsys.readouterr().out)[0]

    last_moisture = history.values[Quantity.SOIL_MOISTURE, -1]
    client.publish(*make_uplink(history.end, last_moisture))
    forecast = wait_for_forecast(client, history.end)
    assert starter_forecast["model"] != forecast["model"] == installed_id
    assert abs(forecast["p50"][0] - last_moisture) < 0.01


def test_invalid_messages_neither_stop_daemon_nor_enter_history(
    broker, client, start_daemon, tmp_path
):
    history = station.slice_history("2015-08-10", 1)
    daemon = start_daemon(broker, config=station.make_site_config(history) + DEVICE_CONFIG)
    uplink_topic, uplink = make_uplink(history.start, 0.25)
    for payload, _ in INVALID_PAYLOADS.values():
        for topic in ("fieldcast/north/reading", uplink_topic, "weather/loop"):
            client.publish(topic, payload)
    client.publish("fieldcast/_gateway/reading", {"soil_moisture": 0.9})
    client.publish(uplink_topic, uplink)
    assert np.isfinite(wait_for_forecast(client, history.start)["p50"]).all()

    raw_path = tmp_path / "raw.csv"
    assert main(["history", str(daemon.config_file), "--raw", "-o", str(raw_path)]) == 0
    rows = [line.split(",")[1:] for line in raw_path.read_text().splitlines()[1:]]
    assert sorted(rows) == [
        ["north", "soil_moisture", "0.25"],
        ["north", "soil_temperature", "18.42"],
    ]
    assert daemon.stop() == 0
    assert "Traceback" not in daemon.log
