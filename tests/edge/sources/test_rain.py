"""Rain from counters, amounts and several gauges is counted exactly once."""

import pytest

from fieldcast_edge.core.aggregation import AggregationState, aggregate_hour
from fieldcast_edge.core.quantities import Quantity
from tests.edge.sources.examples import (
    BERLIN_SITE,
    ECOWITT,
    NOW,
    decode_messages,
    format_devices,
    get_example_message,
    get_stored_values,
    make_message,
)


def compute_rain_total(results):
    """Return the mm of rain after aggregating all readings as one hour."""
    readings = [reading for decoded in results for reading in decoded.readings]
    readings.sort(key=lambda reading: reading.time)
    return aggregate_hour(readings, AggregationState())[0][Quantity.RAIN]


@pytest.mark.parametrize(("keys", "expected"), [("", 1069.3908), (', gauge = "piezo"', 480.8982)])
def test_gauge_key_selects_one_of_two_gauges(keys, expected):
    (decoded,) = decode_messages(
        format_devices(a=ECOWITT + keys), get_example_message("ecowitt-two-gauges")
    )
    assert get_stored_values(decoded)["a"]["rain_counter"] == expected


def test_missing_counter_does_not_switch_to_another():
    partial = get_example_message("ecowitt-two-gauges", ("totalrainin", "x"), ("rainratein", "y"))
    _, decoded = decode_messages(
        format_devices(a=ECOWITT), get_example_message("ecowitt-two-gauges"), partial
    )
    assert not {"rain_counter", "rain_rate"} & get_stored_values(decoded)["a"].keys()


def test_transmitter_decoded_as_other_model_adds_no_rain_and_is_reported_once():
    messages = [
        get_example_message("rtl_433-wh65"),
        get_example_message("rtl_433-wh65-heard-as-wh24"),
    ] * 3
    results = decode_messages(
        format_devices(BERLIN_SITE, a='source = "rtl_433", id = "Fineoffset-WH65B/173"'), *messages
    )
    assert compute_rain_total(results) == 0
    (rejection,) = (rejection for decoded in results for rejection in decoded.rejections)
    assert "Fineoffset-WH24/173" in rejection.detail


def test_repeated_and_wrapping_counter_yields_actual_rain():
    messages = (
        get_example_message(f"rtl_433-ws90-{name}")
        for name in ("before-wrap", "repeat", "after-wrap")
    )
    config = format_devices(BERLIN_SITE, a='source = "rtl_433", id = "Fineoffset-WS90/20481"')
    assert compute_rain_total(decode_messages(config, *messages)) == 0.3


@pytest.mark.parametrize(("interval", "expected_mm"), [(1, 0.2), (30, 0.6), (0.001, 0.6)])
def test_retransmissions_are_dropped_but_tips_and_backlog_are_counted(interval, expected_mm):
    config = format_devices(a='source = "json", topic = "tip", fields = [{ quantity = "rain" }]')
    assert (
        compute_rain_total(
            decode_messages(
                config, *(make_message("tip", "0.2", delay=index * interval) for index in range(3))
            )
        )
        == expected_mm
    )


def test_weewx_loop_and_archive_rain_is_counted_once():
    def make_record(delay, mm, **other_fields):
        return make_message(
            "weather/loop", {"dateTime": str(NOW + delay), "rain_mm": mm} | other_fields, delay
        )

    first_archive = make_record(0, "1.0", interval_minute="5.0")
    loop_packets = [make_record(100, "0.2"), make_record(102, "0.2"), make_record(298, "0")]
    archive = make_record(300, "0.4", interval_minute="5.0")
    assert (
        compute_rain_total(
            decode_messages(
                format_devices(a='source = "weewx"'), first_archive, *loop_packets, archive
            )
        )
        == 1.4
    )
