import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from fieldcast_edge import runtime
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.evaluating import evaluate
from fieldcast_train.predicting import predict
from tests.support.station import slice_history, write_table
from tests.train.forecasting.synthetic import (
    IRRADIANCE_STARTER,
    MOISTURE_STARTER,
    make_weekly_rain_history,
)

MAIN_WITHOUT_TENSORFLOW = (
    "import sys; sys.modules['tensorflow'] = None; from fieldcast_train.cli.app import main; main()"
)


def write_history(directory, days=10, name="north"):
    return write_table(make_weekly_rain_history(days, name), directory / f"{days}-days.csv")


def test_command_writes_every_hourly_origin_without_tensorflow(tmp_path):
    history = make_weekly_rain_history()
    history.values[Quantity.SOIL_MOISTURE, 200:210] = np.nan
    table_path = write_table(history, tmp_path / "field.csv")
    arguments = [
        "predict",
        MOISTURE_STARTER,
        table_path,
        "--from",
        "2024-06-29",
        "-o",
        "new/out.csv",
    ]
    command = [sys.executable, "-c", MAIN_WITHOUT_TENSORFLOW, *arguments]
    subprocess.run(command, cwd=tmp_path, check=True)

    lines = (tmp_path / "new/out.csv").read_text().splitlines()
    assert lines[0] == "station,origin,time,p10,p50,p90"
    assert lines[1].startswith("north,2024-06-29T00:00:00Z,2024-06-29T01:00:00Z,0.2")
    assert lines[-1].startswith("north,2024-06-30T23:00:00Z,2024-07-03T23:00:00Z,")
    assert len(lines) == 1 + 48 * 72
    assert max(len(cell) for line in lines[1:] for cell in line.split(",")[3:]) == len("0.1234")


def test_forecast_is_independent_of_later_data(tmp_path):
    full = predict(MOISTURE_STARTER, write_history(tmp_path, 10))
    truncated = predict(MOISTURE_STARTER, write_history(tmp_path, 3))
    pd.testing.assert_frame_equal(full.head(len(truncated)), truncated, atol=1.1e-4)


def test_known_water_raises_forecast_after_rain(tmp_path):
    table_path = write_history(tmp_path, 12)
    without_rain, with_rain = (
        predict(MOISTURE_STARTER, table_path, since="2024-07-01", known_water=known_water).p50[20]
        for known_water in (False, True)
    )
    assert with_rain > without_rain + 0.03


def test_station_names_are_quoted_and_escaped_in_csv(tmp_path):
    table_paths = [write_history(tmp_path, 1, '=a,"b"'), write_history(tmp_path, 2, "Süd")]
    predict(MOISTURE_STARTER, table_paths, tmp_path / "out.csv")
    assert set(pd.read_csv(tmp_path / "out.csv").station) == {'\'=a,"b"', "Süd"}


def test_table_output_is_escaped_and_failed_rows_are_counted(tmp_path, monkeypatch):
    model = runtime.load(MOISTURE_STARTER)
    model.manifest = replace(model.manifest, task="table")
    rows = pd.DataFrame({"=price": [-1.5, np.nan], "problem": [None, "=no number"]})
    rows.insert(1, "problem", [0.5, np.nan], allow_duplicates=True)  # a class named "problem"
    monkeypatch.setattr(runtime, "load", lambda path: model)
    monkeypatch.setattr("fieldcast_train.tables.predict.predict_table", lambda *_, **__: rows)
    output_path, log_lines = tmp_path / "out.csv", []
    predict(MOISTURE_STARTER, "cars.csv", output_path, say=log_lines.append)
    assert output_path.read_text() == "'=price,problem,problem\n-1.5,0.5,\n,,'=no number\n"
    assert log_lines[0].startswith("No prediction for 1 of 2 rows")


@pytest.mark.parametrize(
    ("model_path", "options", "message"),
    [
        (IRRADIANCE_STARTER, {}, "--column irradiance="),
        (IRRADIANCE_STARTER, {"known_water": True}, "--known-water is for moisture"),
        (MOISTURE_STARTER, {"since": "01/02/2024"}, "year first"),
        (MOISTURE_STARTER, {"since": "2030-01-01"}, "after the files' last hour"),
        (MOISTURE_STARTER, {"horizon": 73}, "--horizon 73 must be from 1 to 72"),
        (MOISTURE_STARTER, {"weather": "w.csv", "known_water": True}, "Pass only one"),
        (MOISTURE_STARTER, {"what_if": ["rain=+1"]}, "--what-if is for yield"),
    ],
)
def test_invalid_argument_is_reported_and_output_is_unchanged(
    tmp_path, model_path, options, message
):
    output_path = tmp_path / "out.csv"
    output_path.write_text("previous")
    with pytest.raises(FieldcastError, match=message):
        predict(model_path, write_history(tmp_path), output_path, **options)
    assert output_path.read_text() == "previous"


@pytest.mark.parametrize("function", [predict, evaluate])
def test_output_never_overwrites_an_input(tmp_path, function):
    table_path = write_history(tmp_path)
    for files in (table_path, tmp_path):
        with pytest.raises(FieldcastError, match="would overwrite an input"):
            function(MOISTURE_STARTER, files, table_path)


def test_irradiance_has_24_hours_unless_48_are_requested(tmp_path):
    table_path = write_table(slice_history("2016-05-01", 3), tmp_path / "field.csv")
    default, extended = (predict(IRRADIANCE_STARTER, table_path, horizon=h) for h in (None, 48))
    assert (len(default), len(extended)) == (72 * 24, 72 * 48)
    is_first_day = extended.time - extended.origin <= pd.Timedelta(hours=24)
    pd.testing.assert_frame_equal(extended[is_first_day].reset_index(drop=True), default)
    second_day = extended[~is_first_day]
    assert (second_day.p90[second_day.time.dt.hour == 0] == 0).all()
    assert (second_day.p50[second_day.time.dt.hour == 12] > 200).all()
