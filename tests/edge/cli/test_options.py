import subprocess
import sys
from datetime import datetime

import pytest

from fieldcast_edge.cli.main import COMMANDS, main
from fieldcast_edge.cli.options import parse_site_time
from fieldcast_edge.config_file import parse_config
from fieldcast_edge.errors import FieldcastError

BERLIN = parse_config('[site]\ntimezone = "Europe/Berlin"')


@pytest.mark.parametrize(
    ("text", "end_of_day", "expected"),
    [
        ("2027-05-01T10:00", False, "2027-05-01T08:00Z"),
        ("2027-05-01T10:00-05:00", False, "2027-05-01T15:00Z"),
        ("2027-05-01T10:00", True, "2027-05-01T08:00Z"),
        ("2027-05-01", False, "2027-04-30T22:00Z"),
        ("2027-05-01", True, "2027-05-01T22:00Z"),
        ("2027-10-31", True, "2027-10-31T23:00Z"),  # a 25-hour day
    ],
)
def test_time_without_offset_is_in_the_site_timezone(text, end_of_day, expected):
    parsed = parse_site_time(text, BERLIN, "--at", end_of_day=end_of_day)
    assert parsed == datetime.fromisoformat(expected).timestamp()


@pytest.mark.parametrize("text", ["yesterday", "", "9999-12-31"])
def test_invalid_time_error_names_the_option_and_value(text):
    with pytest.raises(FieldcastError, match=f"--bad: '{text}' is not a time"):
        parse_site_time(text, BERLIN, "--bad", end_of_day=True)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_prints_its_help(command, capsys):
    with pytest.raises(SystemExit) as exit_info:
        main([command, "--help"])
    assert exit_info.value.code == 0
    assert f"usage: fieldcast-edge {command}" in capsys.readouterr().out


def test_top_level_help_imports_no_third_party_library():
    command = [sys.executable, "-X", "importtime", "-m", "fieldcast_edge", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "fieldcast_edge.cli.main" in imports
    assert not any(library in imports for library in ("numpy", "msgspec", "paho"))
