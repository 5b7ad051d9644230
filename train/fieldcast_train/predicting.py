"""Run an exported model on files, and return its predictions or write them as CSV."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import BinaryIO

import pandas as pd

from fieldcast_edge import runtime
from fieldcast_edge.core.tasks import FORECAST_TASKS, MOISTURE
from fieldcast_edge.core.util.atomic_write import replace_atomically
from fieldcast_edge.core.util.csv_escape import escape_formula
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.forecaster import Forecaster
from fieldcast_train.dispatch import ROW_TASKS, reject_unsupported_options
from fieldcast_train.files.paths import PathArguments, check_output_path, to_path_list
from fieldcast_train.forecasting.evaluation.backtest import (
    read_backtest_inputs,
    run_backtest,
    select_origins,
)
from fieldcast_train.forecasting.evaluation.forecast_table import (
    build_forecast_frame,
    write_forecast_csv,
)
from fieldcast_train.options import ReadOptions

# The columns that explain a failed or doubtful row, and how the summary line introduces each.
_DIAGNOSTIC_COLUMNS = {"problem": "No prediction for", "note": "A doubtful prediction for"}


def predict(
    model: str | Path,
    files: PathArguments,
    output: str | Path | None = None,
    *,
    since: str | date | None = None,
    horizon: int | None = None,
    known_water: bool = False,
    weather: str | Path | None = None,
    live: bool = False,
    what_if: Sequence[str] = (),
    options: ReadOptions | None = None,
    say: Callable[[str], object] = lambda line: None,
) -> pd.DataFrame | None:
    """Run a .tflite or .onnx model on files.

    Args:
        output: The CSV file to write. It appears only when complete.
        since: A forecaster's first origin. It is UTC unless it has an offset.
        horizon: A forecaster's number of lead hours. Irradiance allows up to 48.
        known_water: Give a moisture model the rain and irrigation that followed each origin.
        weather: A table of archived weather forecasts, to replay as the gateway's feed. This
            implies `live`.
        live: Apply the gateway's sensor fault detection, band calibration and fallback to a
            forecaster, and add a status column.
        what_if: Changes to a yield model's inputs, such as "temperature=+2".
        say: Called with each line that the command prints.

    Returns:
        None if `output` is given. Otherwise, for a forecaster, the columns station, origin, time,
        p10, p50 and p90 for every hourly origin; for other models, a column per target.

    Raises:
        FieldcastError: A file is unusable, an option does not apply to the model's task, or
            `output` is one of the inputs.
    """
    loaded_model, paths = runtime.load(Path(model)), to_path_list(files)
    task = loaded_model.manifest.task
    forecast_options = {"--from": since, "--horizon": horizon, "--live": live, "--weather": weather}
    reject_unsupported_options(task, FORECAST_TASKS, forecast_options)
    reject_unsupported_options(task, [MOISTURE.name], {"--known-water": known_water})
    reject_unsupported_options(task, ["yield"], {"--what-if": what_if})
    if output is not None:
        check_output_path(Path(output), [Path(path) for path in (model, *paths, weather) if path])
    if task in ROW_TASKS:
        options = options or ReadOptions()
        table = ROW_TASKS[task].predict(
            loaded_model,
            paths,
            what_if=what_if,
            date_order=options.date_order,
            columns=options.columns,
        )
        _log_diagnostic_counts(table, say)
        if output is None:
            return table
        with _open_output(Path(output)) as file:
            _escape_formulas(table).to_csv(file, index=False, lineterminator="\n")
        say(f"Wrote {len(table):,} rows to {output}.")
        return None

    forecaster = Forecaster(loaded_model)
    histories, backtest_options = read_backtest_inputs(
        forecaster,
        paths,
        since=since,
        horizon=horizon,
        known_water=known_water,
        weather=weather,
        read_options=options,
        log_line=say,
    )
    start_hour = backtest_options.start_hour
    station_origins = [select_origins(forecaster, history, start_hour) for history in histories]
    if not (forecast_count := sum(map(len, station_origins))):
        raise FieldcastError(
            f"the files have no {forecaster.quantity.key} after --from or in the four weeks before "
            "it. Pass an earlier date."
        )
    batches = (
        batch
        for history, origins in zip(histories, station_origins, strict=True)
        for batch in run_backtest(forecaster, history, origins, backtest_options, live=live)
    )
    if output is None:
        return build_forecast_frame(batches)
    with _open_output(Path(output)) as file:
        write_forecast_csv(batches, file)
    horizon = horizon or forecaster.horizon
    say(f"Wrote {forecast_count:,} forecasts of {horizon} hours to {output}.")
    return None


def _log_diagnostic_counts(table: pd.DataFrame, log_line: Callable[[str], object]) -> None:
    # A class may share its name with a diagnostic column, so only text cells are counted.
    for name, cells in table.items():
        prefix = _DIAGNOSTIC_COLUMNS.get(str(name))
        if prefix and (row_count := sum(isinstance(cell, str) and cell != "" for cell in cells)):
            log_line(f'{prefix} {row_count:,} of {len(table):,} rows; "{name}" says why.')


def _escape_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """Return a copy in which a spreadsheet reads no header or text cell as a formula."""

    def escape_cell(value: object) -> object:
        return escape_formula(value) if isinstance(value, str) else value

    escaped: pd.DataFrame = table.apply(
        lambda cells: cells if cells.dtype.kind in "biufM" else cells.map(escape_cell)
    )
    return escaped.rename(columns=escape_formula)


@contextmanager
def _open_output(path: Path) -> Iterator[BinaryIO]:
    """Open `path` for atomic replacement, so that an interrupted run leaves no partial table."""
    if path.exists() and not path.is_file():  # a pipe or device, such as /dev/stdout
        with path.open("wb") as file:
            yield file
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with replace_atomically(path.resolve()) as temporary_path, temporary_path.open("wb") as file:
        yield file
