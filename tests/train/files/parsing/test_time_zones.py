import numpy as np
import pytest

from fieldcast_edge.errors import FieldcastError
from tests.train.files.synthetic import format_local_times, make_weather

AUTUMN = make_weather("2023-10-27", days=4, minutes=30).drop(columns="irradiance")
MAY = make_weather()


@pytest.mark.parametrize(
    "reorder", [lambda f: f, lambda f: f[::-1], lambda f: f.sort_values("time", kind="stable")]
)
def test_repeated_autumn_hour_becomes_two_utc_hours(reader, reorder):
    local = reader.read_station(
        reorder(format_local_times(AUTUMN, "Europe/Berlin")), timezone="Europe/Berlin"
    )
    np.testing.assert_array_equal(local.values, reader.read_station(AUTUMN).values)


def test_unknown_timezone_error_suggests_closest_name(reader):
    with pytest.raises(FieldcastError, match="Europe/Berlin"):
        reader.read_station(MAY, timezone="Berlin")
