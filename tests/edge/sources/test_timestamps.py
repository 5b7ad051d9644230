"""Timestamps of configured devices' readings."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from tests.edge.sources.examples import (
    BERLIN_SITE,
    LSE01,
    NOW,
    build_router,
    decode_messages,
    format_devices,
    get_example_message,
    get_rejection_causes,
    make_message,
)


def test_wrong_gps_time_falls_back_to_server_time_and_is_reported_once():
    ahead = get_example_message(
        "chirpstack-lse01-numbers", ('"time":"2026-07-14T10:20', '"time":"2026-07-14T10:50')
    )
    first, second = decode_messages(
        format_devices(a=LSE01), ahead, get_example_message("chirpstack-gps-time-1980")
    )
    assert (first.readings[0].time, get_rejection_causes(first)) == (NOW, ["bad time"])
    assert (second.readings[0].time, get_rejection_causes(second)) == (NOW + 1200, [])


def test_logged_entries_keep_their_timestamps():
    (decoded,) = decode_messages(
        format_devices(a='source = "chirpstack", id = "node-4"'),
        get_example_message("chirpstack-em500-history"),
    )
    assert [reading.time for reading in decoded.readings] == [NOW - 7200, NOW - 6600]


def test_missing_last_seen_warns_at_startup_and_for_first_message():
    config = format_devices(a='source = "zigbee2mqtt", id = "garden/no-time probe"')
    assert "last_seen" in build_router(config).get_warnings()[0]
    first, second = decode_messages(config, *[get_example_message("zigbee2mqtt-no-time")] * 2)
    assert "last_seen" in first.rejections[0].detail
    assert (second.rejections, second.has_timestamps) == ((), False)


def format_local_time(age_seconds, timezone="Europe/Berlin"):
    return datetime.fromtimestamp(NOW - age_seconds, ZoneInfo(timezone)).strftime(
        "%Y-%m-%d %H:%M:%S"
    )


def make_rtl_433_event(timestamp, delay=0):
    event = {"time": timestamp, "model": "WS", "id": 1, "humidity": 50}
    return make_message("rtl_433/shed/events", event, delay)


def get_ages(config, messages):
    return [NOW - decoded.readings[0].time for decoded in decode_messages(config, *messages)]


RTL_433_CONFIG = format_devices(BERLIN_SITE, a='source = "rtl_433", id = "WS/1"')
BUFFERED_AGES = [0, 10_800, 7200, 7200, 3600]  # Berlin is 7200 s ahead of UTC


def test_buffered_native_readings_keep_their_local_times():
    messages = [
        make_message("fieldcast/a/reading", {"time": format_local_time(age), "rain": 0})
        for age in BUFFERED_AGES
    ]
    assert get_ages(BERLIN_SITE, messages) == BUFFERED_AGES


def test_queued_rtl_433_events_keep_their_local_times():
    messages = [make_rtl_433_event(format_local_time(age)) for age in BUFFERED_AGES]
    assert get_ages(RTL_433_CONFIG, messages) == BUFFERED_AGES


def test_rtl_433_in_utc_is_learned_and_applied_to_queued_events():
    messages = [make_rtl_433_event(format_local_time(age, "UTC")) for age in (0, 500, 7200)]
    assert get_ages(RTL_433_CONFIG, messages) == [0, 500, 7200]


@pytest.mark.parametrize(("earlier_times", "expected_age"), [([], 40 * 86_400), ([5000], 0)])
def test_old_unix_time_is_kept_unless_the_device_sends_uptime(earlier_times, expected_age):
    device = 'source = "json", topic = "t", fields = [{ path = "v", quantity = "wind_speed" }]'
    messages = [make_message("t", {"ts": ts, "v": 1}) for ts in (*earlier_times, NOW - 40 * 86_400)]
    assert get_ages(format_devices(a=device), messages)[-1] == expected_age
