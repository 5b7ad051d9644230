import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from fieldcast_edge import table_csv
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.cli.commands import inspect
from fieldcast_train.files import read
from tests.train.files.synthetic import (
    assert_history_equals,
    format_local_times,
    make_weather,
)

MAY = make_weather(days=5)


def run_inspect(*arguments):
    app = typer.Typer()
    app.command()(inspect.run_command)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def test_inspect_reports_columns_units_step_timezone_gaps_and_rejections(reader):
    frame = (
        format_local_times(MAY, "Europe/Berlin")
        .drop(range(10, 16))
        .rename(columns={"rain": "gauge"})
    )
    frame.loc[0, "air_temperature"] = 85
    path = reader.write_file(frame.assign(battery=3.3))
    report = " ".join(
        run_inspect(
            path, "--timezone", "Europe/Berlin", "--column", "rain=gauge", "--unit", "gauge=in"
        ).split()
    )
    for text in (
        "gauge rain in",
        "every 1 h",
        "Europe/Berlin",
        "6 h from 2023-05-01 11:00",
        '"85.0" on line 2',
        '"battery"',
    ):
        assert text in report


def test_output_table_round_trips_through_both_readers(reader):
    path = reader.write_file(
        MAY.assign(station="=cmd|calc", latitude=48, longitude=11, moisture_unit="index")
    )
    output = reader.directory / "out" / "hourly.csv"
    run_inspect(path, "-o", output)
    assert ",'=cmd|calc," in output.read_text()
    for (history,) in (read(output), table_csv.read(output)):
        assert_history_equals(history, MAY)
        assert (history.station, history.latitude, history.is_index) == ("=cmd|calc", 48, True)
        assert np.isnan(history.values[-1]).all()


def test_output_cannot_overwrite_an_input(reader):
    path = reader.write_file(MAY)
    with pytest.raises(FieldcastError, match="would overwrite an input"):
        run_inspect(reader.directory, "-o", path)
    assert path.read_text() == MAY.to_csv(index=False)


def test_control_characters_in_header_are_not_printed(reader):
    assert "\x1b" not in run_inspect(reader.write_file(MAY.assign(**{"\x1b]0;x\x07": 1})))


def test_malformed_key_value_option_error_shows_example(reader):
    with pytest.raises(FieldcastError, match="--unit srad=MJ/m2"):
        run_inspect(reader.write_file(MAY), "--unit", "MJ/m2")


@pytest.mark.parametrize("points", ["820:0,390:100", "[[820, 0], [390, 100]]"])
def test_calibration_option_accepts_both_notations(reader, points):
    path = reader.write_file(MAY[["time"]][:2].assign(moisture=[605, 390]))
    assert "0.5 to 1 (index)" in run_inspect(path, "--calibration", f"moisture={points}")
    with pytest.raises(FieldcastError, match="RAW:TRUE"):
        run_inspect(path, "--calibration", "moisture=820:0,390")


def test_tension_round_trips_through_the_output_table(reader):
    output = reader.directory / "hourly.csv"
    run_inspect(reader.write_file(MAY[["time"]][:2].assign(soil_tension=[15, 160])), "-o", output)
    assert "15 to 160 kPa" in run_inspect(output)
