import re
from pathlib import Path

import pytest

from fieldcast_edge import config_file
from fieldcast_edge.errors import FieldcastError

EXAMPLE_PATH = Path(__file__).parents[2] / "deploy" / "gateway.toml"


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("[site]\nlatitute = 3", 'site.latitute: unknown key. The nearest valid one is "latitude"'),
        ("[station.north]", 'station: unknown key. The nearest valid one is "stations"'),
        (
            "[stations.north]\nweather = 'x'",
            'stations.north.weather: unknown key. The nearest valid one is "weather_from"',
        ),
        (
            "[zones.a]\nprobes = [{station = 'n', depth = 3}]",
            "zones.a.probes[0].depth: unknown key",
        ),
        ("latitude = 3", "belong under [site]"),
        ("[broker]\npassword = 'hunter2'", "use password_file or password_env"),
        (
            "[stations.north]\ncovered = 'yes'",
            "stations.north.covered: expected true or false, got text",
        ),
        ("[site]\nlatitude = 142\nlongitude = 3", "site.latitude: expected a number <= 90"),
        ("[site]\nlatitude = 42", "site: set both latitude and longitude"),
        ("[site]\nlatitude = 42,44", "line 2"),
        ("[site]\ntimezone = 'America/New York'", "such as America/New_York"),
        ("[gateway]\nruntime = 'onnx'", 'The nearest is "onnxruntime"'),
        ("[gateway]\nprefix = 'farm/#'", "is not a valid topic level"),
        ("[stations.'a/b']", "'a/b' is not a valid name"),
        ("[stations]\nweather_from = 'x'", "expected a table, such as [stations.NAME]"),
        ("[stations.a]\nweather_from = 'a'", "references cannot be chained"),
        ("[site]\ntimezone = \u201cUTC\u201d", "That is a left double quotation mark"),
        ("[site]\ntimezone =\u00a0'UTC'", "That is a no-break space"),
        ('[gateway]\nstate = "C:\\Users"', "backslashes in 'single quotes'"),
        ("a = " + "[" * 100_000, "not valid TOML"),
    ],
    ids=lambda text: text[:30],
)
def test_config_error_reports_key_and_hint(tmp_path, text, expected_message):
    (tmp_path / "gateway.toml").write_text(text)
    with pytest.raises(FieldcastError, match=re.escape(expected_message)) as error_info:
        config_file.load(tmp_path / "gateway.toml")
    assert "gateway.toml: " in str(error_info.value)
    assert "hunter2" not in str(error_info.value)


def test_example_loads_as_shipped_and_uncommented_with_bom_and_crlf(tmp_path):
    assert config_file.load(EXAMPLE_PATH).gateway.state == str(EXAMPLE_PATH.with_name("state"))
    text = re.sub(r"(?m)^# (\[|\w+ = )", r"\1", EXAMPLE_PATH.read_text())
    (tmp_path / "gateway.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    config = config_file.load(tmp_path / "gateway.toml")
    assert config.zones["orchard"].probes[0].station == "north"
    assert config.broker.password_file == str(tmp_path / "broker-password")
