import pytest

from fieldcast_edge.errors import FieldcastError
from fieldcast_train.files import expand_paths
from tests.train.files.synthetic import format_local_times, make_weather

EXPECTED = make_weather("2023-05-11", days=4)
UTC_FRAME = format_local_times(EXPECTED, "UTC")
CSV = UTC_FRAME.to_csv(index=False)


def test_wildcards_and_directories_expand_to_each_data_file_once(reader):
    a, b = reader.write_file(CSV, "a [1].CSV"), reader.write_file(CSV, "b.csv")
    for name in ("~$b.csv", "readme.txt", "photo.jpg"):
        reader.write_file("x", name)
    assert expand_paths([reader.directory, str(reader.directory / "b*"), a]) == [a, b]
    with pytest.raises(FieldcastError, match="no such file"):
        expand_paths(reader.directory / "*.xlsx")
