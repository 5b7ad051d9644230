import json
from datetime import datetime

import jinja2
import numpy as np
import pytest

from fieldcast_edge.config_file import parse_config
from fieldcast_edge.core.solar import compute_clear_sky_irradiance, compute_elevation_sine
from tests.edge.daemon.helpers import HOUR, START_TIME, get_payloads, send_reading, start_replay

SITE = '[site]\nlatitude = 50.5\nlongitude = 8.6\ntimezone = "Europe/Berlin"\n'
ROOF = '[arrays.roof]\nstation = "mast"\npeak_kw = 4.2\ntilt = 30\nazimuth = 180\n'
HOME_ASSISTANT = "[outputs]\nhome_assistant = true\n"
PV_TOPIC = "fieldcast/roof/pv"
STATE_TOPIC = "fieldcast/_gateway/main/home_assistant/roof/pv"


def send_weather(replay, hour_count=48):
    """Send hourly readings of a hazy sky. The last is at noon local time if the count is 48."""
    messages = []
    for index in range(1, hour_count + 1):
        time = START_TIME + index * HOUR
        sine = compute_elevation_sine(time - HOUR / 2, 50.5, 8.6)
        irradiance = float(compute_clear_sky_irradiance(sine)) * (0.7 + 0.01 * (index % 7))
        messages += send_reading(replay, time, "mast", irradiance=irradiance, air_temperature=15)
    return messages + replay.advance_to(replay.time + 10)


def get_last_payload(config, topic=PV_TOPIC):
    with start_replay(config) as replay:
        return get_payloads(send_weather(replay), topic)[-1]


def test_message_has_48_hours_and_consistent_daily_energy():
    message = get_last_payload(SITE + ROOF)
    bands = np.array([message["p10"], message["p50"], message["p90"]])
    assert (message["origin"], message["date"]) == ("2027-05-03T10:00:00Z", "2027-05-03")
    assert (bands.shape, message["unit"], message["status"]) == ((3, 48), "kW", "ok")
    assert (np.diff(bands, axis=0) >= 0).all()
    assert not bands[:, 10:16].any()
    assert 1.5 < bands[1].max() < 4.2

    tomorrow, hourly_sums = message["tomorrow_kwh"], bands[:, 12:36].sum(axis=1)
    assert tomorrow["p50"] == pytest.approx(hourly_sums[1], abs=0.02)
    assert hourly_sums[0] < tomorrow["p10"] < tomorrow["p50"] < tomorrow["p90"] < hourly_sums[2]
    assert message["remaining_kwh"]["p50"] == pytest.approx(bands[1, :12].sum(), abs=0.02)
    morning = [message["today_kwh"][key] - message["remaining_kwh"][key] for key in tomorrow]
    assert morning == pytest.approx([morning[0]] * 3, abs=0.01)
    assert 3 < morning[0] < 9


def test_sensor_in_the_array_plane_gives_the_power_of_a_level_pair():
    level = get_last_payload(SITE + ROOF.replace("tilt = 30", "tilt = 0"))
    tilted = get_last_payload(f"{SITE}{ROOF}[stations.mast]\nsensor_tilt = 30\n")
    transposed = get_last_payload(SITE + ROOF)
    assert tilted["tomorrow_kwh"]["p50"] == pytest.approx(level["tomorrow_kwh"]["p50"], rel=0.02)
    assert transposed["tomorrow_kwh"]["p50"] > 1.03 * tilted["tomorrow_kwh"]["p50"]


def test_forecast_survives_a_restart_and_expires_without_readings():
    with start_replay(SITE + ROOF) as replay:
        expected = get_payloads(send_weather(replay), PV_TOPIC)[-1]
        messages = replay.restart() + replay.advance_to(replay.time + 1800)
        assert get_payloads(messages, PV_TOPIC)[-1]["tomorrow_kwh"] == expected["tomorrow_kwh"]
        stale = get_payloads(replay.advance_to(replay.time + 24 * HOUR), PV_TOPIC)[-1]
    assert (stale["status"], stale["date"], stale["tomorrow_kwh"]) == ("stale", "2027-05-04", None)
    assert stale["today_kwh"]["p50"] == expected["tomorrow_kwh"]["p50"]


def test_removed_array_is_cleared():
    with start_replay(SITE + ROOF + ROOF.replace("roof", "barn")) as replay:
        send_weather(replay, 2)
        messages = replay.reload(parse_config(SITE + ROOF.replace("roof", "barn")))
        messages += replay.advance_to(replay.time + 10)
    assert [(m.payload, m.retained) for m in messages if m.topic == PV_TOPIC] == [(b"", True)]


def test_home_assistant_sensors_have_solcast_attributes():
    with start_replay(SITE + ROOF + HOME_ASSISTANT) as replay:
        messages = replay.deliver(START_TIME, "homeassistant/status", b"online")
        messages += send_weather(replay)
    discovery = next(json.loads(m.payload) for m in messages if b"PV array" in m.payload)
    state, message = get_payloads(messages, STATE_TOPIC)[-1], get_payloads(messages, PV_TOPIC)[-1]

    def render(key, template):
        component = discovery["components"][key]
        assert component["state_topic"] == STATE_TOPIC
        return json.loads(jinja2.Template(component[template]).render(value_json=state))

    for key in ("today", "tomorrow", "remaining"):
        assert render(key, "value_template") == message[f"{key}_kwh"]["p50"]
    attributes = render("tomorrow", "json_attributes_template")
    hours, half_hours = attributes["detailedHourly"], attributes["detailedForecast"]
    assert (len(hours), len(half_hours)) == (24, 48)
    assert hours[0]["period_start"] == "2027-05-04T00:00:00+02:00"
    start = datetime.fromisoformat(hours[9]["period_start"]).timestamp()
    index = round((start - datetime.fromisoformat(message["origin"]).timestamp()) / HOUR)
    assert (hours[9]["pv_estimate10"], hours[9]["pv_estimate"]) == (
        message["p10"][index],
        message["p50"][index],
    )
    assert sum(attributes["wh_period"].values()) == pytest.approx(
        1000 * attributes["estimate"], abs=20
    )
    assert len(json.dumps(attributes)) < 16_384  # the limit of Home Assistant's recorder
