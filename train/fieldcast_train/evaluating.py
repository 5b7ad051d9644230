"""Score an exported model on files against baselines, and write an HTML report."""

import hashlib
import re
import shutil
from collections.abc import Callable, Sequence
from datetime import date
from pathlib import Path

import pandas as pd

from fieldcast_edge import runtime
from fieldcast_edge.core.tasks import FORECAST_TASKS, MOISTURE
from fieldcast_edge.forecaster import Forecaster
from fieldcast_train.dispatch import ROW_TASKS, reject_unsupported_options
from fieldcast_train.files.paths import PathArguments, check_output_path, to_path_list
from fieldcast_train.forecasting.evaluation.backtest import read_backtest_inputs
from fieldcast_train.forecasting.evaluation.evaluate import evaluate_forecaster
from fieldcast_train.forecasting.evaluation.reference import load_compared_model, load_reference
from fieldcast_train.options import ReadOptions


def evaluate(
    model: str | Path,
    files: PathArguments,
    report: str | Path | None = None,
    *,
    compare: str | Path | None = None,
    since: str | date | None = None,
    horizon: int | None = None,
    known_water: bool = False,
    weather: str | Path | None = None,
    labels: str | Path | None = None,
    options: ReadOptions | None = None,
    say: Callable[[str], object] = lambda line: None,
) -> pd.DataFrame:
    """Score a .tflite or .onnx model on files, write an HTML report, and return the scores.

    Args:
        report: The report's path. By default it gets a name that is unique to the model, files and
            options, and is also copied to NAME-report.html.
        compare: A model file of the same task, which the verdict compares with. The default is the
            starter for a forecaster, and otherwise a trivial baseline.
        since: A forecaster's first scored origin. The default is the end of both models' training
            periods, if the files have ten days after that, and otherwise their start.
        horizon: A forecaster's number of lead hours. Irradiance allows up to 48.
        known_water: Give a moisture model the rain and irrigation that followed each origin.
        weather: A table of archived weather forecasts, to replay as the gateway's feed.
        labels: A CSV file with the true class of each image.
        say: Called with each line that the command prints.

    Raises:
        FieldcastError: A file is unusable, an option does not apply to the model's task, or
            `report` is one of the inputs.
    """
    loaded_model, paths = runtime.load(Path(model)), to_path_list(files)
    manifest, options = loaded_model.manifest, options or ReadOptions()
    forecast_options = {"--from": since, "--horizon": horizon, "--weather": weather}
    reject_unsupported_options(manifest.task, FORECAST_TASKS, forecast_options)
    reject_unsupported_options(manifest.task, [MOISTURE.name], {"--known-water": known_water})
    reject_unsupported_options(manifest.task, ["image"], {"--labels": labels})
    input_paths = [Path(path) for path in (*paths, model, compare, weather, labels) if path]
    if report:
        report_path = copy_path = Path(report)
    else:
        report_path = _name_report(manifest.id, input_paths, since, horizon, known_water, options)
        copy_path = Path(f"{manifest.name}-report.html")
    for output_path in (report_path, copy_path):
        check_output_path(output_path, input_paths)

    if manifest.task in ROW_TASKS:
        result = ROW_TASKS[manifest.task].evaluate(
            loaded_model,
            paths,
            report_path,
            reference=load_compared_model(compare, manifest.task) if compare else None,
            labels=Path(labels) if labels else None,
            date_order=options.date_order,
            columns=options.columns,
        )
        scores, summary = result.scores, str(result)
    else:
        forecaster, reference = Forecaster(loaded_model), load_reference(manifest.task, compare)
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
        evaluation = evaluate_forecaster(forecaster, reference, histories, backtest_options, say)
        evaluation.write_report(report_path)
        scores, summary = evaluation.to_frame(), str(evaluation)
    say(summary)
    if copy_path == report_path:
        say(f"Wrote the report to {report_path}.")
    else:
        shutil.copyfile(report_path, copy_path)
        say(f"Wrote the report to {report_path}. {copy_path} is a copy of the latest report.")
    return scores


def _name_report(model_id: str, input_paths: Sequence[Path], *options: object) -> Path:
    """Return a file name that only a repeat of the same evaluation would overwrite."""
    key = repr([model_id, [str(path.resolve()) for path in input_paths], options])
    digest = hashlib.sha256(key.encode(errors="backslashreplace")).hexdigest()[:4]
    prefix = re.sub(r"[^\w-]+", "_", f"{model_id}-{input_paths[0].stem[:40]}")
    return Path(f"{prefix}-{digest}-report.html")
