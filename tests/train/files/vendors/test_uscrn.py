from tests.train.files.synthetic import get_values, get_values_by_hour, make_uscrn_row


def test_missing_codes_and_flagged_values_are_dropped(reader):
    history = reader.read_station(
        make_uscrn_row(2023, 15) + make_uscrn_row(2023, 16, moisture=-99, flag=3)
    )
    assert get_values_by_hour(history, "soil_moisture") == {"2023-06-01 15": 0.22}
    assert (get_values(history, "irradiance"), get_values(history, "air_temperature")) == (
        [600],
        [20.5] * 2,
    )
    assert (history.latitude, history.longitude) == (40, -90)
