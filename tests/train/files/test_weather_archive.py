import numpy as np
import pytest

from fieldcast_edge.errors import FieldcastError
from fieldcast_train.files.weather_archive import read_weather_archive
from fieldcast_train.options import parse_hour_option

ARCHIVE = """issued,time,irradiance,rain,rain_probability
2027-05-01T09:30Z,2027-05-01T11:00Z,200,2,50
2027-05-01T06:00Z,2027-05-01T11:00Z,100,1,40
2027-05-01T06:00Z,2027-05-01T14:00+02:00,110,-999,
"""
ORIGIN = parse_hour_option("2027-05-01T09:00", "origin")


def test_origin_sees_newest_row_issued_by_then(reader):
    archive = read_weather_archive(reader.write_file(ARCHIVE))
    assert archive.first_issue_hour == ORIGIN - 3
    assert archive.get_feed(ORIGIN - 4, 24) is None
    np.testing.assert_array_equal(
        archive.get_feed(ORIGIN, 4).irradiance, [np.nan, 100, 110, np.nan]
    )
    feed = archive.get_feed(ORIGIN + 1, 2)
    np.testing.assert_array_equal([feed.rain, feed.rain_probability], [[2, np.nan], [0.5, np.nan]])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("issued,", "run,", 'no column "issued"'),
        ("T11:00Z,200", "T11:30Z,200", "line 2.*whole hour"),
        ("2027-05-01T09:30Z", "", "line 2.*not a time"),
        ("irradiance,rain,", "a,b,", "has no values"),
    ],
)
def test_invalid_archive_raises(reader, old, new, message):
    with pytest.raises(FieldcastError, match=message):
        read_weather_archive(reader.write_file(ARCHIVE.replace(old, new)))
