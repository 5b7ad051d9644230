import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from fieldcast_edge.daemon.throttle import ForecastThrottle


@settings(derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 300), st.sampled_from("abc")), min_size=1))
def test_forecasts_are_spaced_prompt_and_never_missed(requests):
    throttle, publish_times = ForecastThrottle(60), {name: [] for _, name in requests}
    for now in range(400):
        for name in [name for time, name in requests if time == now]:
            throttle.request_forecast(name)
        if throttle.get_next_due_time() <= now:
            for name in throttle.pop_due_stations(now, 10):
                publish_times[name].append(now)
                throttle.mark_published(name, now)
    for name, times in publish_times.items():
        request_times = [time for time, station in requests if station == name]
        assert times[0] == min(request_times)
        assert all(later - earlier >= 60 for earlier, later in itertools.pairwise(times))
        assert all(any(start <= time <= start + 60 for time in times) for start in request_times)
        assert len(times) <= len(request_times)


@settings(derandomize=True)
@given(st.floats(1e9, 2e9), st.floats(0.001, 86_400))
def test_station_is_due_exactly_at_the_reported_time(start_time, interval):
    throttle = ForecastThrottle(interval)
    throttle.mark_published("north", start_time)
    throttle.request_forecast("north")
    assert throttle.pop_due_stations(throttle.get_next_due_time(), 1) == ["north"]
