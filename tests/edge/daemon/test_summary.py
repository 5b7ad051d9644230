import json
import math

import pytest

from tests.edge.daemon.helpers import (
    HOUR,
    MOISTURE_TOPIC,
    START_TIME,
    get_payloads,
    get_times,
    send_reading,
    start_replay,
)

SUMMARY_TOPIC = "fieldcast/north/summary"
CONFIG = '[site]\nlatitude = 50.5\nlongitude = 8.6\ntimezone = "Europe/Berlin"'
MIDNIGHT = START_TIME + 12 * HOUR  # 2027-05-02 00:00 in Berlin


def send_weather(replay, hours, skipped_hours=()):
    """Send hourly readings from MIDNIGHT, with 1 mm of rain at 01:00 and at 24:00 each day."""
    messages = []
    for hour in (hour for hour in range(1, hours + 1) if hour not in skipped_hours):
        daylight = max(math.sin(math.pi * (hour % 24 - 7) / 14), 0) if hour % 24 > 7 else 0
        messages += send_reading(
            replay,
            MIDNIGHT + hour * HOUR,
            soil_moisture=0.3 - hour / 10_000,
            irradiance=700 * daylight,
            air_temperature=10 + 10 * daylight,
            rain=float(hour % 24 in (0, 1)),
        )
    return messages


def test_summary_has_the_forecast_medians_and_the_totals_of_local_days():
    with start_replay(CONFIG) as replay:
        send_weather(replay, 3 * 24 + 21)
        hourly = {
            "time": [replay.time + hour * HOUR for hour in range(48)],
            "precipitation": [0.5] * 48,
        }
        replay.deliver(
            replay.time, "fieldcast/north/weather", json.dumps({"hourly": hourly}).encode()
        )
        messages = send_reading(replay, replay.time + HOUR, soil_moisture=0.29, irradiance=0)
    (summary,), (forecast,) = (
        get_payloads(messages, SUMMARY_TOPIC),
        get_payloads(messages, MOISTURE_TOPIC),
    )
    assert all(message.retained for message in messages if message.topic == SUMMARY_TOPIC)
    assert (summary["date"], summary["valid_until"]) == ("2027-05-05", forecast["valid_until"])
    moisture = [summary[f"moisture_{suffix}"] for suffix in ("now", "24h", "72h")]
    assert moisture == pytest.approx([0.29, forecast["p50"][23], forecast["p50"][71]], abs=1e-4)
    assert [summary[f"rain_{day}_mm"] for day in ("yesterday", "today", "tomorrow")] == [2, 1, 12]
    half_sine_kwh = 0.7 * 14 * 2 / math.pi
    assert summary["insolation_today_kwh_m2"] == pytest.approx(half_sine_kwh, rel=0.02)
    assert 2 < summary["insolation_tomorrow_kwh_m2"] < 8
    # FAO-56 table 2 gives 2 to 4 mm a day for a temperate climate at moderate temperatures.
    assert all(
        2 < summary[f"reference_et_{day}_mm"] < 5 for day in ("yesterday", "today", "tomorrow")
    )


@pytest.mark.parametrize(
    ("skipped_hours", "is_known"), [(range(25, 30), True), (range(35, 40), False)]
)
def test_insolation_tolerates_a_gap_at_night_but_not_at_noon(skipped_hours, is_known):
    with start_replay(CONFIG) as replay:
        summary = get_payloads(send_weather(replay, 44, skipped_hours), SUMMARY_TOPIC)[-1]
    assert (summary["insolation_today_kwh_m2"] is not None) == is_known


def test_summary_is_throttled_and_its_numbers_are_null_once_the_probe_is_silent():
    with start_replay(CONFIG) as replay:
        messages = []
        for minute in range(3):
            messages += send_reading(
                replay, START_TIME + 60 * minute, soil_moisture=0.3 - minute / 100
            )
        messages += replay.advance_to(START_TIME + 6 * HOUR)
    assert get_times(messages, SUMMARY_TOPIC) == pytest.approx([0, 600, 4 * HOUR], abs=3)
    summaries = get_payloads(messages, SUMMARY_TOPIC)
    assert [summary["moisture_now"] for summary in summaries] == [0.3, 0.28, None]
    assert summaries[0]["reference_et_today_mm"] is None
