import numpy as np
import pandas as pd
import pytest

from fieldcast_edge.errors import FieldcastError
from tests.train.files.synthetic import (
    COORDINATES,
    format_local_times,
    get_values,
    get_values_by_hour,
    make_weather,
)

AUTUMN = make_weather("2023-10-27", days=4, minutes=30).drop(columns="irradiance")
MAY = make_weather()


def test_repeated_autumn_hour_with_fixed_offset_raises(reader):
    with pytest.raises(FieldcastError, match="repeated when daylight saving time ends"):
        reader.read_station(format_local_times(AUTUMN, "Europe/Berlin"), timezone="UTC+2")


def test_twelve_hour_clock_without_am_pm_raises(reader):
    with pytest.raises(FieldcastError, match="AM and PM"):
        reader.read_station(format_local_times(MAY, "UTC", "%Y-%m-%d %I:%M"), timezone="UTC")


def test_daily_rows_preserve_totals_with_zero_irradiance_at_night(reader):
    text = (
        "date,rain (mm),solar radiation (MJ/m2),vwc\n2023-06-20,12,25.92,0.3\n"
        "2023-06-21,0,8.64,0.29\n"
    )
    history = reader.read_station(text, timezone="UTC", **COORDINATES)
    light = get_values(history, "irradiance")
    assert sum(get_values(history, "rain")[:24]) == pytest.approx(12)
    assert (np.mean(light[:24]), np.mean(light[24:])) == pytest.approx((300, 100), rel=1e-3)
    assert light[0] == light[23] == 0
    assert get_values_by_hour(history, "soil_moisture") == {
        "2023-06-20 12": 0.3,
        "2023-06-21 12": 0.29,
    }


@pytest.mark.parametrize(
    ("first_day", "timezone", "hour_count"),
    [
        ("2024-11-01", "America/Chicago", 121),
        ("2024-03-08", "America/Chicago", 119),
        ("2024-09-06", "America/Santiago", 119),  # midnight does not exist on 8 September
    ],
)
def test_daily_rows_cover_every_hour_across_daylight_saving(
    reader, first_day, timezone, hour_count
):
    frame = pd.DataFrame(
        {"date": pd.date_range(first_day, periods=5).date, "rain": [2, 9, 7, 0, 5]}
    )
    rain = get_values(reader.read_station(frame, timezone=timezone), "rain")
    assert (len(rain), sum(rain)) == (hour_count, pytest.approx(23, abs=0.01))
