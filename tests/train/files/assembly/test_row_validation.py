from tests.train.files.synthetic import assert_history_equals, get_values, make_weather

MAY = make_weather()


def test_rows_from_reset_clock_are_skipped(reader):
    text = MAY[:100].to_csv(index=False) + "2000-01-01 00:00:00+00:00,0.3,12,80,0,0\n"
    assert_history_equals(reader.read_station(text), MAY[:100])
    assert "2000-01-01 00:00 on line 102" in reader.summary


def test_truncated_last_row_is_skipped(reader):
    text = (
        "time,air_temperature,rain\n2023-05-01T01:00Z,21.5,0\n2023-05-01T02:00Z,22.5,0\n"
        "2023-05-01T03:00Z,2"
    )
    assert get_values(reader.read_station(text), "air_temperature") == [21.5, 22.5]
