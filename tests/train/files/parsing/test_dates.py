import pytest

from fieldcast_edge.errors import FieldcastError
from tests.train.files.synthetic import (
    assert_history_equals,
    format_local_times,
    get_values_by_hour,
    make_weather,
)

YEAR = make_weather("2023-01-01", days=365)


@pytest.mark.parametrize("hours", [4 * 24, 70 * 24])
def test_swapped_day_and_month_are_corrected(reader, hours):
    expected = YEAR[:hours]
    swapped = format_local_times(expected, "UTC")
    early = expected.time.dt.day <= 12
    swapped.loc[early, "time"] = expected.time.dt.strftime("%Y-%d-%m %H:%M")
    assert_history_equals(reader.read_station(swapped, timezone="UTC"), expected)
    assert "swapped" in reader.summary


def test_first_day_of_each_month_is_not_swapped(reader):
    text = "time,vwc\n" + "".join(f"2023-{m:02}-01T09:00Z,0.2\n" for m in range(1, 7))
    assert (
        list(get_values_by_hour(reader.read_station(text), "soil_moisture"))[-1] == "2023-06-01 09"
    )


def test_ambiguous_date_requires_date_order(reader):
    text = "time,rain\n03/04/2023 10:00,1\n03/04/2023 11:00,2\n"
    with pytest.raises(FieldcastError, match=r"2023-04-03 \(--date-order dmy"):
        reader.read_station(text, timezone="UTC")
    assert "2023-03-04 10" in get_values_by_hour(
        reader.read_station(text, timezone="UTC", date_order="mdy"), "rain"
    )
