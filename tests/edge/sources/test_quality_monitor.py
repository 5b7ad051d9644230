"""Step and persistence checks of incoming readings."""

from fieldcast_edge.config.schema import MAIN_BROKER
from tests.edge.sources.examples import (
    ECOWITT,
    NOW,
    build_router,
    decode_messages,
    format_devices,
    get_rejection_causes,
    get_stored_values,
    make_message,
)


def test_failed_thermometer_is_rejected_reported_and_recovers():
    router, stored, problems = build_router(), [], []
    for hour, temperature in enumerate([22, -40, -55, -68, 21]):
        payload = {"air_temperature": temperature, "relative_humidity": 50, "rain": 0}
        decoded = router.decode_message(
            MAIN_BROKER, make_message("fieldcast/a/reading", payload, 3600 * hour)
        )
        stored.append((len(get_stored_values(decoded)["a"]), len(decoded.rejections)))
        problems.append([problem.code for problem in router.get_problems(NOW + 3600 * hour)])
    assert stored == [(3, 0), (1, 2), (1, 2), (1, 2), (3, 0)]
    assert problems == [[], [], [], ["air_temperature_failing", "relative_humidity_failing"], []]


def test_device_readings_are_checked():
    forms = [
        make_message("ecowitt/02005E100201", f"tempf={value}", 60 * index)
        for index, value in enumerate((70, -40))
    ]
    _, decoded = decode_messages(format_devices(a=ECOWITT), *forms)
    assert (decoded.readings, get_rejection_causes(decoded)) == ((), ["sensor fault"])
