import pytest

from tests.train.files.synthetic import get_values, get_values_by_hour


@pytest.mark.parametrize("decimal_mark", ".,")
def test_counts_are_calibrated_and_times_are_utc(reader, decimal_mark):
    rows = [("10:00", 1000, 0), ("11:00", 2000, 0), ("12:00", 3000, 1)]
    text = "".join(
        f"{index};2024.06.01 {time};4;{'12.125;13.5;14.25'.replace('.', decimal_mark)};"
        f"{count};202;{error_flag};\n"
        for index, (time, count, error_flag) in enumerate(rows)
    )
    history = reader.read_station(text, calibration={"#7": [(500, 0), (3000, 100)]})
    assert get_values_by_hour(history, "soil_moisture") == {
        "2024-06-01 10": 0.2,
        "2024-06-01 11": 0.6,
    }
    assert get_values(history, "soil_temperature") == [12.125, 12.125]
    assert not get_values(history, "air_temperature")
