"""The commands that read or change a state directory, run in-process while no daemon is running."""

import csv
import io
import stat
import sys
import time
import unicodedata

import pytest

from fieldcast_edge import __version__
from fieldcast_edge.cli.main import main
from fieldcast_edge.config_file import parse_config

HEADER = "time,station,latitude,longitude,soil_moisture,moisture_unit\n"
ZONE_CONFIG = """
[zones.bed]
probes = [{ station = "north" }]
soil = "loam"
root_depth_cm = 40
rate_mm_per_hour = 10
longest_run_minutes = 60
"""


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """A function that runs a command in `tmp_path`, checks its status, and returns its output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FIELDCAST_CONFIG", raising=False)

    def run_command(*arguments, expected_status=0):
        status = main(arguments)
        output = "".join(capsys.readouterr())
        assert status == expected_status, output
        return output

    return run_command


@pytest.fixture
def import_rows(run_command, tmp_path):
    def import_rows(*rows, **options):
        (tmp_path / "table.csv").write_text(HEADER + "\n".join(rows), encoding="utf-8")
        return run_command("import", "table.csv", **options)

    return import_rows


def read_history(run_command, *columns):
    rows = csv.DictReader(io.StringIO(run_command("history")))
    return [tuple(row[column] for column in columns) for row in rows]


def test_version_option(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out == f"fieldcast-edge {__version__}\n"


def test_import_counts_only_hours_with_data_and_keeps_the_coordinates(run_command, import_rows):
    output = import_rows(
        "2024-06-01T00:00Z,north,50.5,8.55,0.25,", "2024-06-11T00:00Z,north,50.5,8.55,0.21,"
    )
    assert output.startswith("2 hours of 1 station(s) imported")
    assert read_history(run_command, "latitude", "longitude") == [("50.5", "8.55")] * 2


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX permissions")
def test_state_directory_is_closed_to_other_users(import_rows, tmp_path):
    import_rows("2024-06-01T00:00Z,north,,,0.25,")
    assert stat.S_IMODE((tmp_path / "state").stat().st_mode) & 0o027 == 0


def test_decomposed_names_are_composed(run_command, import_rows):
    decomposed = unicodedata.normalize("NFD", "Südhang")
    import_rows(f"2024-06-01T00:00Z,{decomposed},,,0.25,")
    assert read_history(run_command, "station") == [("Südhang",)]
    assert "Südhang" in run_command("mark", decomposed, "--clear")
    config = parse_config(
        f'[gateway]\nstate = "{decomposed}"\n[stations."{decomposed}"]\n'
        + ZONE_CONFIG.replace("north", decomposed)
    )
    assert list(config.stations) == [config.zones["bed"].probes[0].station] == ["Südhang"]
    assert config.gateway.state == decomposed


def test_error_does_not_print_control_characters(import_rows):
    output = import_rows("2024-06-01T00:00Z,north,,,\x1b[2J,", expected_status=1)
    assert "\x1b" not in output
    assert "\\x1b[2J" in output


def test_history_keeps_the_unit_of_each_period(run_command, import_rows):
    import_rows("2024-06-01T00:00Z,north,,,0.6,index", "2024-06-01T02:00Z,north,,,0.5,index")
    assert "different unit" in import_rows(
        "2024-06-01T01:00Z,north,,,0.25,", "2024-06-01T03:00Z,north,,,0.25,", expected_status=1
    )
    import_rows("2024-06-01T03:00Z,north,,,0.25,")
    assert read_history(run_command, "station", "soil_moisture", "moisture_unit") == [
        ("north-until-2024-06-01T02", "0.6", "index"),
        ("north-until-2024-06-01T02", "0.5", "index"),
        ("north", "0.25", ""),
    ]


def test_delete_by_name_or_confirmed_pattern_spares_configured_stations(
    run_command, import_rows, tmp_path
):
    names = ["north", "south", "junk-1", "junk-2"]
    import_rows(*(f"2024-06-01T00:00Z,{name},,,0.25," for name in names))
    (tmp_path / "gateway.toml").write_text(ZONE_CONFIG)
    assert "nroth" in run_command("delete", "south", "nroth", expected_status=1)
    assert "junk-1, junk-2, south. Add --yes" in run_command("delete", "*", expected_status=1)
    assert len(read_history(run_command, "station")) == 4

    run_command("delete", "south")
    run_command("delete", "*", "--yes")
    assert read_history(run_command, "station") == [("north",)]


def test_check_reports_missing_index_thresholds_and_the_problem_list(
    run_command, import_rows, tmp_path
):
    yesterday = time.strftime("%Y-%m-%dT%H:00Z", time.gmtime(time.time() - 86_400))
    import_rows(f"{yesterday},north,50.5,8.55,0.6,index")
    config_path, arguments = tmp_path / "gateway.toml", ("check", "--offline")
    config_path.write_text(ZONE_CONFIG)
    output = run_command(*arguments, expected_status=1)
    [error] = [line for line in output.splitlines() if line.startswith("error")]
    assert "zone bed, probe north" in error
    assert "index_field_capacity" in error

    config_path.write_text(ZONE_CONFIG + "index_field_capacity = 70\nindex_refill_point = 40\n")
    assert "problem  Station north: " in run_command(*arguments)
