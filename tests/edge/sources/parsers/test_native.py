"""The native reading."""

import pytest

from fieldcast_edge.config.schema import MAIN_BROKER
from fieldcast_edge.core.readings import NO_STATION
from tests.edge.sources.examples import (
    INVALID_PAYLOADS,
    NOW,
    build_router,
    decode_messages,
    get_rejection_causes,
    get_stored_values,
    make_message,
)

TOPIC = "fieldcast/north/reading"
SECONDS_PER_YEAR = 365 * 86_400


def decode_native(payload, config="", topic=TOPIC, **flags):
    return decode_messages(config, make_message(topic, payload, **flags))[0]


@pytest.mark.parametrize("trusted", [True, False])
@pytest.mark.parametrize(("payload", "cause"), INVALID_PAYLOADS.values(), ids=INVALID_PAYLOADS)
def test_invalid_payload_is_rejected_and_next_is_decoded(payload, cause, trusted):
    router = build_router()
    decoded = router.decode_message(
        MAIN_BROKER, make_message(TOPIC, payload, clock_trusted=trusted)
    )
    assert (decoded.readings, get_rejection_causes(decoded)) == ((), [cause])
    assert decoded.rejections[0].station == "north"
    assert len(decoded.rejections[0].detail) < 250
    assert get_stored_values(
        router.decode_message(MAIN_BROKER, make_message(TOPIC, {"rain": 1}))
    ) == {"north": {"rain": 1}}


@pytest.mark.parametrize("station", ["#", "a+b", "", "_gateway", "..", "x" * 65, "a\x1b[2J"])
def test_invalid_station_name_is_rejected(station):
    decoded = decode_native({"rain": 1}, topic=f"fieldcast/{station}/reading")
    assert (decoded.readings, get_rejection_causes(decoded)) == ((), ["bad station name"])
    assert decoded.rejections[0].station == NO_STATION
    assert decoded.rejections[0].detail.isprintable()


def test_valid_fields_are_kept_beside_invalid_and_unknown_ones():
    decoded = decode_native(
        b'{"soil_moisture":23.1,"irradiance":nan,"air_temp":9,"pressure":98730,"rain":0}'
    )
    assert get_stored_values(decoded) == {"north": {"rain": 0}}
    moisture, _, key, pressure = (rejection.detail for rejection in decoded.rejections)
    assert moisture.endswith("Is it in %?")
    assert key.endswith('"air_temperature"')
    assert pressure.endswith("Is it in Pa?")


def test_brackets_in_strings_do_not_count_as_depth():
    assert get_stored_values(decode_native({"rain": 1, "note": '\\"' + "[" * 100})) == {
        "north": {"rain": 1}
    }


def test_rejections_per_message_are_limited():
    assert len(decode_native({f"k{index}": 1 for index in range(5000)}).rejections) == 16


@pytest.mark.parametrize(
    "payload",
    [b'\xef\xbb\xbf{"rain": 1}\r\n', b'{"rain":1}\0', b'{"rain":"1.0"}', b'{"rain":"1 mm"}'],
)
def test_bom_nul_and_numeric_strings_are_accepted(payload):
    decoded = decode_native(payload)
    assert (get_stored_values(decoded), decoded.rejections) == ({"north": {"rain": 1}}, ())


@pytest.mark.parametrize(
    "timestamp",
    [
        "2026-07-14T09:20:00Z",
        "2026-07-14T19:20:00+10:00",
        "2026-07-14 11:20",
        NOW - 3600,
        int(NOW - 3600) * 1000,
        str(int(NOW - 3600)),
    ],
)
def test_timestamp_formats_are_parsed(timestamp):
    decoded = decode_native({"time": timestamp, "rain": 1}, '[site]\ntimezone = "Europe/Berlin"')
    assert (decoded.readings[0].time, decoded.has_timestamps) == (NOW - 3600, True)


@pytest.mark.parametrize(
    ("offset", "trusted", "is_accepted"),
    [
        (-30 * SECONDS_PER_YEAR, True, True),
        (600, True, True),
        (601, True, False),
        (3 * 86_400, False, True),
        (3 * SECONDS_PER_YEAR, False, False),
    ],
)
def test_old_timestamp_is_accepted_and_future_one_rejected(offset, trusted, is_accepted):
    assert (
        bool(decode_native({"time": NOW + offset, "rain": 1}, clock_trusted=trusted).readings)
        == is_accepted
    )


def test_missing_timestamp_uses_receive_time_unless_retained():
    decoded = decode_native({"rain": 1, "battery": 3.6})
    assert (decoded.readings[0].time, decoded.has_timestamps) == (NOW, False)
    assert decoded.battery_levels == (("north", "3.6"),)
    assert get_rejection_causes(decode_native({"rain": 1}, retained=True)) == [
        "retained without a time"
    ]
    assert decode_native({"rain": 1, "time": NOW}, retained=True).readings
