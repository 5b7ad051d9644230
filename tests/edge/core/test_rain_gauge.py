from itertools import accumulate, groupby
from math import isnan, nan

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fieldcast_edge.core.aggregation import AggregationState, aggregate_hour
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.readings import Reading
from fieldcast_edge.core.times import get_hour_number

START_TIME = 1_784_023_200  # a whole hour
AMOUNT, RATE, COUNTER = Quantity.RAIN, Quantity.RAIN_RATE, Quantity.RAIN_COUNTER


def aggregate_rain(samples):
    """Return hourly rain for (seconds, values) pairs, serializing the state between hours."""
    readings = [Reading("a", START_TIME + seconds, values) for seconds, values in samples]
    state, hourly_rain = AggregationState(), []
    for _, hour_readings in groupby(readings, lambda reading: get_hour_number(reading.time)):
        row, state = aggregate_hour(list(hour_readings), state)
        state = msgspec.msgpack.decode(msgspec.msgpack.encode(state), type=AggregationState)
        hourly_rain.append(row[Quantity.RAIN])
    return hourly_rain


def make_samples(quantity, values, interval_seconds):
    return [
        (interval_seconds * number, {quantity: value}) for number, value in enumerate(values, 1)
    ]


def approx_mm(expected):
    return pytest.approx(expected, abs=1e-5, nan_ok=True)


# Counter values, seconds between them, and expected hourly rain.
COUNTER_CASES = {
    "first value sets the baseline": ([609.6], 300, [nan]),
    "corrupt packet": ([524.8, 1936.0, 524.8, 525.0], 36, [0.2]),
    "repeated corrupt packet": ([524.8, 1936.0, 1936.0, 525.0], 36, [0.2]),
    "small transient spike": ([524.8, 537.6, 524.8, 525.0], 36, [0.2]),
    "transient zero": ([524.8, 0, 524.8, 525.0], 36, [0.2]),
    "transient zero on a daily counter": ([6.0, 0, 0, 6.2], 300, [0.2]),
    "stale value": ([30.0, 29.8, 30.4], 60, [0.4]),
    "two decoders with different scales": ([609.6, 720.0, 609.6, 720.0, 609.9, 720.3], 16, [0.3]),
    "WS90 overflow": ([6553.4, 0.1], 300, [0.3]),
    "WH65B overflow": ([16645.89, 0.254], 16, [0.508]),
    "reset near the maximum": ([6400, 0], 3600, [nan, 0]),
    "rain after a reset": ([88.6, 89.0, 0.2, 0.6], 300, [1.0]),
    "replaced gauge": ([10.0, 900.0, 900.2, 900.6], 60, [0.6]),
    "rounding jitter": ([6.1, 6.096, 6.1, 6.096], 60, [0]),
    "backlog delivered at once": ([100, 105, 106], 0.001, [6]),
    "cloudburst": ([100, 112, 130, 145], 300, [45]),
    "daily counter read hourly": ([0, 0.4, 2.0, 0, 2.2, 0.5], 3600, [nan, 0.4, 1.6, 0, 2.2, 0.5]),
    "shower just before the daily reset": ([0, 0, 8.0, 0, 0], 300, [8]),
    "glitch at the end of an hour": ([524.8, 1936.0, 525.0, 525.2], 1800, [nan, 0.4]),
    "short outage": ([10, 17], 3 * 3600, [nan, 7]),
    "long outage": ([10, 45], 48 * 3600, [nan, nan]),
    "gauge that reports only on a tip": ([10, 10.3], 48 * 3600, [nan, 0.3]),
}


@pytest.mark.parametrize(
    ("values", "interval_seconds", "expected"), COUNTER_CASES.values(), ids=COUNTER_CASES
)
def test_counter_values_convert_to_hourly_rain(values, interval_seconds, expected):
    assert aggregate_rain(make_samples(COUNTER, values, interval_seconds)) == approx_mm(expected)


@pytest.mark.parametrize("interval_seconds", [60, 900, 1800])
@pytest.mark.parametrize(
    "quantities", [[AMOUNT], [RATE], [AMOUNT, RATE], [AMOUNT, COUNTER], [AMOUNT, RATE, COUNTER]]
)
def test_rain_reported_in_several_forms_is_counted_once(interval_seconds, quantities):
    samples_per_hour = 3600 // interval_seconds
    rates = [0] * samples_per_hour + [6] * samples_per_hour + [0] * samples_per_hour
    amounts = [rate * interval_seconds / 3600 for rate in rates]
    series = {AMOUNT: amounts, RATE: rates, COUNTER: [50 + total for total in accumulate(amounts)]}
    combined_messages = [
        (
            interval_seconds * (index + 1),
            {quantity: series[quantity][index] for quantity in quantities},
        )
        for index in range(len(rates))
    ]
    separate_messages = [
        (seconds - 3 + index, {quantity: value})
        for seconds, values in combined_messages
        for index, (quantity, value) in enumerate(values.items())
    ]
    assert aggregate_rain(combined_messages) == approx_mm([0, 6, 0])
    assert aggregate_rain(separate_messages) == approx_mm([0, 6, 0])


def test_infrequent_counter_does_not_duplicate_amounts():
    samples = make_samples(AMOUNT, [1.0] * 10, 1800)
    samples[0][1][COUNTER], samples[-1][1][COUNTER] = 101.0, 110.0
    assert sum(aggregate_rain(samples)) == approx_mm(10)


def test_amount_supplies_rain_before_a_daily_reset():
    samples = [(300, {AMOUNT: 0, COUNTER: 6.0}), (600, {AMOUNT: 1.5, COUNTER: 0.5})]
    assert aggregate_rain(samples) == approx_mm([1.5])


def test_rate_is_not_integrated_over_an_outage():
    samples = [*make_samples(RATE, [0, 0, 0], 60), (3000, {RATE: 60})]
    assert aggregate_rain(samples) == approx_mm([1])


def test_hourly_rates_equal_hourly_amounts():
    assert aggregate_rain(make_samples(RATE, [0, 2, 5, 0], 3600)) == approx_mm([0, 2, 5, 0])


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    tips=st.lists(st.sampled_from([0, 0, 0, 1, 2, 9]), min_size=20, max_size=60),
    initial_count=st.sampled_from([5000, 65_500]),
    glitches=st.dictionaries(st.integers(1, 9), st.sampled_from([0.0, 1936.0, 3276.8])),
)
def test_overflows_and_glitches_do_not_change_the_total(tips, initial_count, glitches):
    values = [count % 65_536 / 10 for count in accumulate(tips, initial=initial_count)]
    for index, value in glitches.items():
        if values[2 * index - 1] < 6500 and values[2 * index + 1] > 100:
            values[2 * index] = value
    assert sum(aggregate_rain(make_samples(COUNTER, values, 300))) == approx_mm(sum(tips) / 10)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([0.001, 1, 60, 3600, 90_000]),
            st.dictionaries(st.sampled_from([AMOUNT, RATE, COUNTER]), st.floats(0, 400)),
        ),
        max_size=20,
    )
)
def test_rain_is_never_negative_or_infinite(messages):
    times = accumulate(gap_seconds for gap_seconds, _ in messages)
    hourly_rain = aggregate_rain(zip(times, (values for _, values in messages), strict=True))
    assert all(isnan(rain_mm) or 0 <= rain_mm < 1e5 for rain_mm in hourly_rain)
