"""Several devices that supply one station."""

from tests.edge.sources.examples import (
    ECOWITT,
    LSE01,
    S2120,
    TASMOTA,
    decode_messages,
    format_devices,
    get_example_message,
    get_stored_values,
)


def test_probe_and_weather_station_supply_one_station():
    config = format_devices(
        north=LSE01, mast=S2120 + ', station = "north", quantities = ["weather"]'
    )
    probe, mast = decode_messages(
        config,
        get_example_message("chirpstack-lse01-numbers"),
        get_example_message("chirpstack-s2120-nested"),
    )
    assert get_stored_values(probe) == {
        "north": {"soil_moisture": 0.2735, "soil_temperature": 18.42}
    }
    assert probe.battery_levels == (("north", "3.312 V"),)
    assert get_stored_values(mast)["north"]["air_temperature"] == 16.8


def test_explicit_quantity_is_excluded_from_other_devices():
    config = format_devices(
        north=ECOWITT, air=TASMOTA + ', station = "north", quantities = ["pressure"]'
    )
    ecowitt, tasmota = decode_messages(
        config,
        get_example_message("ecowitt-ws90-soil"),
        get_example_message("tasmota-bme280-bh1750"),
    )
    assert "pressure" not in get_stored_values(ecowitt)["north"]
    assert get_stored_values(tasmota) == {"north": {"pressure": 968.3}}
