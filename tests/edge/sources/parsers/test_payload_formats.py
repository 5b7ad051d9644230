"""Variants of each source's values and timestamps. A case is (source, topic, payload)."""

from base64 import b64encode

import pytest

from tests.edge.sources.examples import NOW, run_decode

DEVICE_TIME, RECEIVE_TIME = "2026-07-14T10:20:00Z", "2026-07-14T10:20:01Z"


def make_tts_uplink(decoded, frame=b"x"):
    uplink = {"decoded_payload": decoded, "frm_payload": b64encode(frame).decode()}
    event = {"end_device_ids": {"device_id": "n"}, "received_at": DEVICE_TIME}
    return "tts", "v3/farm/devices/n/up", event | {"uplink_message": uplink}


def make_rtl_433_event(**fields):
    return "rtl_433", "rtl_433/shed/events", {"model": "Fineoffset-WS69", "id": 7} | fields


def make_weewx_record(**fields):
    return "weewx", "weather/loop", {"dateTime": "1784024400.0"} | fields


def make_tasmota_telemetry(timestamp):
    return "tasmota", "tele/a/SENSOR", {"Time": timestamp, "BH1750": {"Illuminance": 5}}


def make_zigbee_state(timestamp):
    return "zigbee2mqtt", "zigbee2mqtt/a", {"last_seen": timestamp, "soil_moisture": 5}


FORMAT_CASES = {
    "four Dragino probes, two connected": (
        make_tts_uplink(
            {"s_flag": "1010", "water_SOIL1": "21.5", "temp_SOIL1": "9", "water_SOIL3": "30.1"}
        ),
        [("soil_moisture", 0.215), ("soil_temperature", 9), ("soil_moisture", 0.301)],
    ),
    "a Dragino with no probe": (
        make_tts_uplink({"s_flag": 0, "water_SOIL": 12, "temp_SOIL": 3}),
        [],
    ),
    "an older Dragino with no probe": (
        make_tts_uplink({"water_SOIL": "0.00", "temp_SOIL": "0.00"}),
        [],
    ),
    "a Dragino's status": (make_tts_uplink({"FIRMWARE_VERSION": "1.1.0", "BAT": 3.3}), []),
    "SenseCAP with a negative value as a string, with an error and a battery entry": (
        make_tts_uplink(
            {
                "messages": [
                    {"measurementId": "4097", "measurementValue": "-3.5"},
                    {"measurementId": "4101", "type": "sensor_error_event", "errCode": "02"},
                    {"Battery(%)": 84},
                ]
            }
        ),
        [("air_temperature", -3.5)],
    ),
    "a measured -0.1 from Milesight": (
        make_tts_uplink({"temperature": -0.1, "moisture": 20, "ec": 100}),
        [("soil_moisture", 0.2), ("soil_temperature", -0.1)],
    ),
    "Milesight with valid values and an error": (
        make_tts_uplink({"temperature": 7.5, "moisture": 20, "electricity_error": "out of range"}),
        [("soil_moisture", 0.2), ("soil_temperature", 7.5)],
    ),
    "Milesight's other error code": (
        make_tts_uplink({"temperature": -0.3, "moisture_error": "x"}),
        [],
    ),
    "Ecowitt's daily counter and its conductivity probe": (
        ("ecowitt", "e", "dailyrainin=0.240&hourlyrainin=1&soil_ec_hum2=33&soil_ec_temp2=50"),
        [("rain_counter", 6.096), ("soil_moisture_index", 33), ("soil_temperature", 10)],
    ),
    "ecowitt2mqtt in lux": (
        ("ecowitt2mqtt", "e", {"solarradiation": 63_000, "yrain_piezo": 40, "baromrel": 1010}),
        [("illuminance", 63_000), ("rain_counter", 40)],
    ),
    "rtl_433 in customary units": (
        make_rtl_433_event(temperature_F=50, rain_in=2, wind_avg_mi_h=10, pressure_inHg=29.126),
        [
            ("air_temperature", 10),
            ("wind_speed", 4.4704),
            ("pressure", 986.32),
            ("rain_counter", 50.8),
        ],
    ),
    "rtl_433's single field": (
        ("rtl_433", "rtl_433/shed/devices/Fineoffset-WS90/20481/rain_mm", "12.5"),
        [("rain_counter", 12.5)],
    ),
    "Tasmota in Fahrenheit and mmHg, without the chip temperature": (
        (
            "tasmota",
            "tele/a/SENSOR",
            {
                "BMP280": {"Temperature": 50, "Pressure": 750},
                "ESP32": {"Temperature": 120},
                "TempUnit": "F",
                "PressureUnit": "mmHg",
            },
        ),
        [("air_temperature", 10), ("pressure", 999.918)],
    ),
    "ESPHome's None": (("esphome", "bed/sensor/soil_temperature/state", "None"), []),
    "Zigbee in Celsius with a Fahrenheit display": (
        (
            "zigbee2mqtt",
            "zigbee2mqtt/a",
            {"soil_moisture": 0, "temperature": 19, "temperature_unit": "fahrenheit"},
        ),
        [("soil_moisture_index", 0), ("soil_temperature", 19)],
    ),
    "a Zigbee command": (("zigbee2mqtt", "zigbee2mqtt/a/set", {"soil_moisture": 5}), []),
    "Zigbee's bridge": (("zigbee2mqtt", "zigbee2mqtt/bridge/info", {"soil_moisture": 5}), []),
    "an early Tuya converter": (
        ("zigbee2mqtt", "zigbee2mqtt/a", {"humidity": 40, "battery_state": "high"}),
        [],
    ),
    "WeeWX metric without suffixes": (
        make_weewx_record(usUnits="16.0", rain="0.06", rainRate="0.2", windSpeed="36", outTemp="5"),
        [("rain", 0.6), ("rain_rate", 2), ("wind_speed", 10), ("air_temperature", 5)],
    ),
    "WeeWX metric with suffixes": (
        make_weewx_record(
            rain_cm="0.06", rainRate_cm_per_hour="0.2", windSpeed_kph="36", pressure_mbar="990"
        ),
        [("rain", 0.6), ("rain_rate", 2), ("wind_speed", 10), ("pressure", 990)],
    ),
    "WeeWX's soil tension": (make_weewx_record(soilMoist1_centibar="35"), [("soil_tension", 35)]),
    "rtl_433's pool thermometer": (make_rtl_433_event(model="TFA-Pool", temperature_C=26), []),
    "rtl_433's single field of a soil probe": (
        ("rtl_433", "rtl_433/shed/devices/Fineoffset-WN34/7/temperature_C", "12"),
        [("soil_temperature", 12)],
    ),
    "a native tension and flow with units": (
        (
            "json",
            "t",
            {"soil_tension": "35 cbar", "flow_counter": "1.5 m³", "flow_rate": "2 L/min"},
        ),
        [("soil_tension", 35), ("flow_counter", 1500), ("flow_rate", 120)],
    ),
    "Tasmota's flow rate meter": (
        ("tasmota", "tele/a/SENSOR", {"Flowrate": {"Rate": 20, "AmountToday": 5, "Unit": "l/min"}}),
        [("flow_rate", 1200)],
    ),
    "ecowitt2mqtt's soil thermometer": (
        ("ecowitt2mqtt", "e", {"soiltemp1": 12, "baromrel": 1010}),
        [("soil_temperature", 12)],
    ),
    "WeeWX with no unit": (("weewx", "weather/outTemp", "50"), []),
    "OpenSprinkler's flow alert": (
        ("opensprinkler", "opensprinkler/station/2/alert/flow", {"state": 0, "duration": 60}),
        [],
    ),
}


@pytest.mark.parametrize(("case", "expected"), FORMAT_CASES.values(), ids=FORMAT_CASES)
def test_payload_decodes_to_expected_values(case, expected):
    lines, notes = run_decode(*case)
    values = [(line["quantity"], line["value"]) for line in lines]
    assert values == [(key, pytest.approx(value, abs=1e-3)) for key, value in expected]
    assert lines or notes


def test_dragino_log_time_is_independent_of_server_timezone():
    frame = bytes.fromhex("0aafff7f00d440") + int(NOW - 7200).to_bytes(4) + bytes(11)
    decoded = {"DATALOG": "[27.35,-1.29,21.2,2026-07-14 16:20:00],"}
    lines, _ = run_decode(*make_tts_uplink(decoded, frame))
    assert [(line["value"], line["time"]) for line in lines] == [
        (0.2735, "2026-07-14T08:20:00Z"),
        (-1.29, "2026-07-14T08:20:00Z"),
    ]


TIMESTAMP_CASES = {
    "Ecowitt with %20": (
        ("ecowitt", "e", "dateutc=2026-07-14%2010%3A20%3A00&humidity=5"),
        DEVICE_TIME,
    ),
    "Ecowitt with a space": (
        ("ecowitt", "e", "dateutc=2026-07-14 10:20:00&humidity=5"),
        DEVICE_TIME,
    ),
    "Ecowitt's now": (("ecowitt", "e", "dateutc=now&humidity=5"), RECEIVE_TIME),
    "Ecowitt before sync": (
        ("ecowitt", "e", "dateutc=2000-01-01+00:01:00&humidity=5"),
        RECEIVE_TIME,
    ),
    "rtl_433 in UTC": (make_rtl_433_event(time="2026-07-14 10:20:00", humidity=5), DEVICE_TIME),
    "rtl_433 with an offset": (
        make_rtl_433_event(time="2026-07-14 05:20:00-0500", humidity=5),
        DEVICE_TIME,
    ),
    "rtl_433 in a time zone behind": (
        make_rtl_433_event(time="2026-07-14 05:20:00", humidity=5),
        RECEIVE_TIME,
    ),
    "rtl_433 in a time zone ahead": (
        make_rtl_433_event(time="2026-07-14 20:20:00", humidity=5),
        RECEIVE_TIME,
    ),
    "rtl_433 delayed": (
        make_rtl_433_event(time="2026-07-14 11:33:00", humidity=5),
        "2026-07-14T09:33:00Z",
    ),
    "Tasmota with an offset": (
        make_tasmota_telemetry("2026-07-14T10:20:00+01:00"),
        "2026-07-14T09:20:00Z",
    ),
    "Tasmota in the site's time zone": (make_tasmota_telemetry("2026-07-14T12:20:00"), DEVICE_TIME),
    "Tasmota on winter time": (make_tasmota_telemetry("2026-07-14T11:20:00"), RECEIVE_TIME),
    "Zigbee last seen months ago": (
        make_zigbee_state("2026-03-01T00:00:00.000Z"),
        "2026-03-01T00:00:00Z",
    ),
}


@pytest.mark.parametrize(("case", "expected"), TIMESTAMP_CASES.values(), ids=TIMESTAMP_CASES)
def test_timestamp_resolves_to_expected_time(case, expected):
    (line,), _ = run_decode(*case, "--timezone", "Europe/Berlin")
    assert line["time"] == expected


@pytest.mark.parametrize("hour", ["00", "01"])
def test_receive_time_resolves_ambiguous_dst_hour(hour):
    options = ("--timezone", "Europe/Berlin", "--received-at", f"2026-10-25T{hour}:30:02Z")
    (line,), _ = run_decode(*make_rtl_433_event(time="2026-10-25 02:30:00", humidity=5), *options)
    assert line["time"] == f"2026-10-25T{hour}:30:00Z"
