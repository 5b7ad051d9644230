import numpy as np
import pytest

from fieldcast_edge.errors import FieldcastError
from tests.train.files.synthetic import assert_history_equals, get_values, make_weather

MAY = make_weather()


def test_daily_rate_without_unit_raises(reader):
    frame = make_weather(days=120)[["time", "rain"]]
    with pytest.raises(FieldcastError, match="--unit rain=mm/day"):
        reader.read_station(frame.assign(rain=frame.rain * 48))


@pytest.mark.parametrize("header", ["rain", "Daily Rain (mm)"])
@pytest.mark.parametrize("resets", [False, True])
def test_running_total_becomes_amounts(reader, header, resets):
    day = (np.arange(len(MAY)) // 24) * resets
    frame = MAY.assign(rain=MAY.rain.groupby(day).cumsum().round(1)).rename(
        columns={"rain": header}
    )
    actual = get_values(reader.read_station(frame), "rain")
    assert sum(actual) == pytest.approx(MAY.rain[1:].sum(), rel=0.05 if resets else 1e-6)


def test_steady_drizzle_is_not_a_running_total(reader):
    frame = MAY[:30].assign(rain=[0] * 5 + [0.2] * 20 + [0.4] * 3 + [0] * 2)
    assert_history_equals(reader.read_station(frame), MAY[:30].assign(rain=frame.rain))


def test_rate_is_integrated_and_amount_is_preferred(reader):
    rows = "".join(f"2023-05-01T10:{m}Z,6,0.4\n" for m in (10, 20, 30, 40, 50))
    assert get_values(reader.read_station("time,Rain Rate (mm/h),x\n" + rows), "rain") == [5]
    assert get_values(reader.read_station("time,Rain Rate (mm/h),Rain (mm)\n" + rows), "rain") == [
        2
    ]


def test_valve_state_is_not_read_as_irrigation(reader):
    assert not get_values(
        reader.read_station(MAY.assign(**{"Irrigation on": MAY.index % 2})), "irrigation"
    )
