"""Disagreements between the rain sources of one station."""

import pytest

from fieldcast_edge.config.schema import MAIN_BROKER
from fieldcast_edge.core.aggregation import AggregationState, aggregate_hour
from fieldcast_edge.core.quantities import Quantity
from tests.edge.sources.examples import ECOWITT, NOW, build_router, format_devices, make_message

MAST = format_devices(mast=ECOWITT)
BORROWING_PROBE = '[stations.bed]\nweather_from = "mast"'
# 0.5 in is 12.7 mm.
RAIN_INCHES = [0, 0.1, 0.2, 0.3, 0.4, 0.5]


def send_forms(config, forms, probe_moistures=()):
    """Send a form every 10 minutes. Return the aggregated mm and the problems' messages."""
    router, readings = build_router(config), []
    for index, fields in enumerate(forms):
        messages = [
            make_message("fieldcast/bed/reading", {"soil_moisture": moisture}, 600 * index)
            for moisture in probe_moistures[index : index + 1]
        ]
        payload = "&".join(f"{key}={value:.3f}" for key, value in fields.items())
        messages.append(make_message("ecowitt/02005E100201", payload, 600 * index))
        for message in messages:
            readings += router.decode_message(MAIN_BROKER, message).readings
    return summarize(router, [reading for reading in readings if reading.station == "mast"])


def summarize(router, readings):
    rain_mm = aggregate_hour(readings, AggregationState())[0][Quantity.RAIN]
    return round(rain_mm, 2), [problem.message for problem in router.get_problems(NOW + 7200)]


def make_piezo_forms(**bucket):
    return [
        {"dailyrainin": 0, "yearlyrainin": 0, "drain_piezo": rain, "yrain_piezo": 2 + rain} | bucket
        for rain in RAIN_INCHES
    ]


def test_saturated_counter_is_replaced_by_two_that_agree():
    forms = [
        {
            "totalrainin": 236.22,
            "yearlyrainin": 236.22,
            "monthlyrainin": 1 + rain,
            "dailyrainin": rain,
        }
        for rain in RAIN_INCHES
    ]
    assert send_forms(MAST, forms) == (
        12.7,
        ['"totalrainin" counted much less rain than "monthlyrainin"; "monthlyrainin" is used'],
    )


def test_counter_that_saturates_during_rain_loses_nothing():
    forms = [
        {"totalrainin": min(236 + rain, 236.22), "weeklyrainin": rain, "dailyrainin": rain}
        for rain in RAIN_INCHES
    ]
    assert send_forms(MAST, forms)[0] == 12.7


def test_agreeing_sources_need_no_correction_across_midnight_and_a_dip():
    dailies = [0.3, 0.4, 0.1, 0.2, 0.3, 0.4]
    forms = [
        {"totalrainin": 20 + rain, "monthlyrainin": 0.4 + rain, "dailyrainin": daily}
        for rain, daily in zip(RAIN_INCHES, dailies, strict=True)
    ]
    forms += [dict.fromkeys(forms[-1], 0), forms[-1]]
    assert send_forms(MAST, forms) == (12.7, [])


def test_single_uncorroborated_counter_is_reported_but_not_used():
    rain_mm, (message,) = send_forms(
        MAST, [{"totalrainin": 5, "dailyrainin": r} for r in RAIN_INCHES]
    )
    assert rain_mm == 0
    assert message.endswith('"totalrainin" is used')


@pytest.mark.parametrize(("first_rate", "expected_mm"), [(0, 12.7), (0.6, 0)])
def test_rate_corroborates_unless_it_is_stuck(first_rate, expected_mm):
    forms = [{"totalrainin": 5, "dailyrainin": rain, "rainratein": 0.6} for rain in RAIN_INCHES]
    forms[0]["rainratein"] = first_rate
    assert send_forms(MAST, forms)[0] == expected_mm


def test_stuck_rate_alone_adds_no_rain_even_if_a_probe_is_irrigated():
    forms = [{"totalrainin": 5, "rainratein": 0.6}] * 6
    config = format_devices(BORROWING_PROBE, mast=ECOWITT)
    assert send_forms(config, forms, [0.2, 0.2, 0.25, 0.3, 0.3, 0.3]) == (0, [])


def test_idle_bucket_is_replaced_by_piezo():
    rain_mm, (message,) = send_forms(MAST, make_piezo_forms())
    assert rain_mm == 12.7
    assert 'gauge = "piezo"' in message


@pytest.mark.parametrize(("last_moisture", "expected_mm"), [(0.2, 0), (0.23, 12.7)])
def test_probe_decides_between_two_gauges(last_moisture, expected_mm):
    config = format_devices(BORROWING_PROBE, mast=ECOWITT)
    rain_mm, (message,) = send_forms(config, make_piezo_forms(), [0.2] * 5 + [last_moisture])
    assert rain_mm == expected_mm
    assert 'gauge = "piezo"' in message


def test_explicit_gauge_is_never_replaced():
    config = format_devices(mast=ECOWITT + ', gauge = "bucket"')
    assert send_forms(config, make_piezo_forms())[0] == 0


def test_gauges_that_differ_by_normal_variation_keep_the_bucket():
    forms = [
        form | {"dailyrainin": 0.6 * rain, "yearlyrainin": 9 + 0.6 * rain}
        for form, rain in zip(make_piezo_forms(), RAIN_INCHES, strict=True)
    ]
    assert send_forms(MAST, forms) == (7.62, [])


def test_bucket_that_catches_up_is_not_counted_twice():
    forms = make_piezo_forms()
    forms.append(forms[-1] | {"dailyrainin": 0.5, "yearlyrainin": 0.5})
    assert send_forms(MAST, forms) == (12.7, [])


def test_native_counter_is_checked_against_amounts_and_rates():
    router, readings = build_router(), []
    for index, rain_mm in enumerate([0, 2, 3, 1, 4, 0]):
        payload = {"rain_counter": 6000, "rain": rain_mm, "rain_rate": 6 * rain_mm}
        message = make_message("fieldcast/mast/reading", payload, 600 * index)
        readings += router.decode_message(MAIN_BROKER, message).readings
    assert summarize(router, readings)[0] == 10


def test_one_key_per_topic_is_reconciled():
    device = 'source = "ecowitt2mqtt", topic = "homeassistant/sensor/+/+/state", units = "metric"'
    router, readings = build_router(format_devices(mast=device)), []
    for index, rain_mm in enumerate([0, 0, 3, 6, 6]):
        for key, value in {"totalrain": 6000, "weeklyrain": rain_mm, "dailyrain": rain_mm}.items():
            message = make_message(f"homeassistant/sensor/x/{key}/state", str(value), 600 * index)
            readings += router.decode_message(MAIN_BROKER, message).readings
    assert summarize(router, readings)[0] == 6
