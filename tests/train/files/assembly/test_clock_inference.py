import pandas as pd
import pytest

from fieldcast_edge.errors import FieldcastError
from tests.train.files.synthetic import (
    COORDINATES,
    assert_history_equals,
    format_local_times,
    get_values_by_hour,
    make_weather,
)

MAY = make_weather()
YEAR = make_weather("2023-01-01", days=365)
STANDARD_TIME = "Etc/GMT-1"


def test_timestamps_without_offset_require_timezone(reader):
    with pytest.raises(FieldcastError, match="--timezone"):
        reader.read_station(format_local_times(MAY, "Europe/Berlin"))


def test_timezone_is_inferred_from_solar_noon(reader):
    assert_history_equals(
        reader.read_station(format_local_times(MAY, "Europe/Berlin"), **COORDINATES), MAY
    )
    assert "UTC+02:00 (not stated; inferred from solar noon)" in reader.summary


@pytest.mark.parametrize("timezone", ["UTC", "UTC+1", "America/Denver", "Asia/Tokyo"])
def test_timezone_contradicted_by_solar_noon_raises_with_correct_offset(reader, timezone):
    with pytest.raises(FieldcastError, match=r"--timezone UTC\+02:00"):
        reader.read_station(
            format_local_times(MAY, "Europe/Berlin"), timezone=timezone, **COORDINATES
        )


def test_longitude_with_wrong_sign_raises(reader):
    with pytest.raises(FieldcastError, match="west is negative"):
        reader.read_station(make_weather(longitude=-76), latitude=48, longitude=76)


def test_timezone_option_corrects_local_times_marked_as_utc(reader):
    marked = format_local_times(MAY, "Europe/Berlin", "%Y-%m-%dT%H:%MZ")
    assert_history_equals(reader.read_station(marked, timezone="Europe/Berlin", **COORDINATES), MAY)
    assert "solar noon contradicts" in reader.summary


def test_timezone_option_does_not_override_correct_offsets(reader):
    assert_history_equals(reader.read_station(MAY, timezone="America/Denver", **COORDINATES), MAY)


def test_named_timezone_applies_daylight_saving_time(reader):
    assert_history_equals(
        reader.read_station(format_local_times(YEAR, "Europe/Berlin"), timezone="Europe/Berlin"),
        YEAR,
    )


@pytest.mark.parametrize("timezone", [STANDARD_TIME, "Etc/GMT-2"])
def test_fixed_offset_clock_is_detected_from_solar_noon(reader, timezone):
    assert_history_equals(
        reader.read_station(
            format_local_times(YEAR, timezone), timezone="Europe/Berlin", **COORDINATES
        ),
        YEAR,
    )
    assert "never changes" in reader.summary


def test_fixed_offset_clock_without_light_requires_its_offset(reader):
    soil = format_local_times(YEAR[["time", "soil_moisture"]], STANDARD_TIME)
    with pytest.raises(FieldcastError, match=r"2023-03-26 02:00.*--timezone UTC\+01:00"):
        reader.read_station(soil, timezone="Europe/Berlin")


@pytest.mark.parametrize("coordinates", [COORDINATES, {}])
def test_fixed_offset_raises_for_clock_with_daylight_saving_time(reader, coordinates):
    with pytest.raises(FieldcastError, match="follows daylight saving time"):
        reader.read_station(
            format_local_times(YEAR[:6000], "Europe/Berlin"), timezone="UTC+1", **coordinates
        )


def test_start_label_is_inferred_and_applied_to_file_without_light(reader):
    early = format_local_times(MAY.assign(time=MAY.time - pd.Timedelta("1h")), STANDARD_TIME)
    files = early[["time", "soil_moisture"]], early.drop(columns="soil_moisture")
    assert_history_equals(reader.read_station(*files, timezone="UTC+1", **COORDINATES), MAY)
    assert "start of each 1 h" in reader.summary


def test_header_or_option_sets_start_label(reader):
    rows = ",rain\n2023-05-01T10:00Z,1\n2023-05-01T10:30Z,2\n"
    assert get_values_by_hour(reader.read_station("TIMESTAMP_START" + rows), "rain") == {
        "2023-05-01 11": 3
    }
    assert get_values_by_hour(reader.read_station("time" + rows, stamps="start"), "rain") == {
        "2023-05-01 11": 3
    }
