"""Frames that replace a codec's wrong or empty output."""

from base64 import b64encode

import pytest

from tests.edge.sources.examples import (
    decode_messages,
    format_devices,
    get_rejection_causes,
    get_stored_values,
    make_message,
)


def decode_uplink(frame_hex, decoded=None, model=None, keys="", port=2):
    uplink = {
        "f_port": port,
        "frm_payload": b64encode(bytes.fromhex(frame_hex)).decode(),
        "decoded_payload": decoded,
    }
    event = {
        "end_device_ids": {"device_id": "n"},
        "uplink_message": uplink | {"version_ids": {"model_id": model}},
    }
    config = format_devices(a='source = "tts", id = "n"' + keys)
    return decode_messages(config, make_message("v3/farm/devices/n/up", event))[0]


@pytest.mark.parametrize(
    ("frame", "decoded", "model", "expected"),
    [
        # The Device Repository's codec stops at the 16-bit moisture record.
        (
            "01755a0367b80004caaf0a057f7800",
            {"battery": 90, "temperature": 18.4},
            None,
            (0.2735, 18.4),
        ),
        ("01755a0367f6ff046837057f7800", None, None, (0.275, -1)),
        ("010610ec45000001071040830000010c10d20000000000", {"messages": []}, None, (0.336, 17.9)),
        ("0cf00ccc0aaf073200d410", None, "lse01", (0.2735, 18.42)),
        ("0cf00ccc0aaf073200d41000000007", None, "se01-lb", (0.2735, 18.42)),
        ("0cf00ccc0aaf073200d410", {"BatV": 3.312}, "lse01", (0.2735, 18.42)),
        (
            "0ce400000834ff9c006410",
            {"water_SOIL": "21.00", "temp_SOIL": "654.36"},
            None,
            (0.21, -1),
        ),
        ("010610ec450000010710408300000000", {"valid": True}, "sensecaps2105", (0.336, 17.9)),
    ],
)
def test_frame_yields_soil_values(frame, decoded, model, expected):
    values = get_stored_values(decode_uplink(frame, decoded, model))["a"]
    assert (values["soil_moisture"], values["soil_temperature"]) == expected


@pytest.mark.parametrize(
    ("frame", "decoded", "cause"),
    [
        ("01755a0367b800046837", {"temperature": 18.4, "humidity": 27.5}, "needs configuration"),
        (
            "0cf00ccc008f08a200be90",
            {"water_SOIL": "1.43", "temp_SOIL": "22.10"},
            "needs configuration",
        ),
        (
            "01755a0367ffff04caffff057fffff",
            {"temperature": -0.1, "humidity": 127.5},
            "sensor fault",
        ),
        ("7f00", {"valid": True, "messages": []}, "no values"),
        ("4a00d737", None, "needs configuration"),
    ],
    ids=["air sensor", "Dragino in raw mode", "error codes", "unknown record", "truncated"],
)
def test_frame_without_soil_values_is_reported(frame, decoded, cause):
    result = decode_uplink(frame, decoded)
    assert (result.readings, get_rejection_causes(result)) == ((), [cause])


def test_mapped_humidity_gets_the_correct_moisture():
    keys = ', fields = [{ path = "humidity", quantity = "soil_moisture", unit = "%" }]'
    result = decode_uplink("04caaf0a057f7800", {"humidity": 87.5, "conductivity": 120}, keys=keys)
    assert get_stored_values(result) == {"a": {"soil_moisture": 0.2735}}


@pytest.mark.parametrize(
    ("channels", "first_station"), [('1 = "shallow", 2 = "deep"', "shallow"), ('2 = "deep"', "a")]
)
def test_unnumbered_dragino_probe_is_channel_1(channels, first_station):
    decoded = {"water_SOIL": "27.35", "water_SOIL2": "31.10", "Mod": 0}
    assert get_stored_values(
        decode_uplink("00", decoded, keys=f", channels = {{ {channels} }}")
    ) == {
        first_station: {"soil_moisture": 0.2735},
        "deep": {"soil_moisture": 0.311},
    }


def test_dragino_log_entry_without_a_codec_is_not_read_as_a_live_frame():
    result = decode_uplink("0834ff9c0064006a550000", model="se01-lb", port=3)
    assert get_stored_values(result) == {"a": {"soil_moisture": 0.21, "soil_temperature": -1}}
    assert result.readings[0].time == 0x6A550000
