"""The reading pipeline: parse each file, infer its clock, convert to UTC, and assemble stations."""

from collections.abc import Callable
from difflib import get_close_matches

from fieldcast_edge.core.calibration import is_valid_calibration
from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, QUANTITY_BY_KEY
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.files.assembly.clock_inference import infer_clocks
from fieldcast_train.files.assembly.logger_data import read_logger_file
from fieldcast_train.files.assembly.stations import LoggerSeries, assemble_stations
from fieldcast_train.files.assembly.utc_series import convert_to_utc_series
from fieldcast_train.files.measurements.samples import get_hourly_quantity
from fieldcast_train.files.parsing.frames import format_names
from fieldcast_train.files.paths import PathArguments, expand_paths
from fieldcast_train.files.read_report import FileReport, ReadResult
from fieldcast_train.files.report_text import format_summary
from fieldcast_train.options import ReadOptions

_COLUMN_ROLES = ("time", "station", "variable", "value", "depth", "latitude", "longitude")


def read(
    paths: PathArguments,
    options: ReadOptions | None = None,
    say: Callable[[str], object] | None = None,
) -> list[Hourly]:
    """Return the hourly history of each station in the files.

    Args:
        paths: Files, directories or glob patterns. Earlier files take precedence where they differ.
        say: A function such as `print`. It receives each line of a summary of what was inferred.

    Raises:
        FieldcastError: A file is unreadable or ambiguous, an option matches nothing, or no column
            holds soil moisture or weather.
    """
    result = read_with_report(paths, options)
    check_has_stations(result)
    if say:
        for line in format_summary(result):
            say(line)
    return result.stations


def read_with_report(paths: PathArguments, options: ReadOptions | None = None) -> ReadResult:
    """Read like `read`, but return the report too, and no stations if no column is recognised."""
    options = options or ReadOptions()
    _validate_options(options)
    applied_options: set[str] = set()
    loggers = [
        logger
        for path in expand_paths(paths)
        for logger in read_logger_file(path, options, applied_options)
    ]
    reports = [logger.report for logger in loggers]
    _check_options_applied(options, applied_options, reports)
    loggers = [logger for logger in loggers if logger.series]
    sources = [
        LoggerSeries(logger, series)
        for logger, clock in zip(loggers, infer_clocks(loggers, options), strict=True)
        if (series := convert_to_utc_series(logger, clock))
    ]
    stations, notes = assemble_stations(sources, options.station) if sources else ([], [])
    return ReadResult(stations=stations, files=reports, notes=notes)


def check_has_stations(result: ReadResult) -> None:
    """Raise FieldcastError, with the cause in the first file, if `result` has no station."""
    if result.stations:
        return
    report = result.files[0]
    if report.used_columns:
        column = report.used_columns[0]
        raise FieldcastError(
            f'{report.location}: no usable value remains. Rejected in "{column.label}": '
            f"{'; '.join(column.rejections) or 'none'}."
        )
    raise FieldcastError(
        f"{report.location}: none of {_format_labels([report])} is recognised as soil moisture or "
        "weather and holds values. Select one, as in --column soil_moisture=HEADER."
    )


def _collect_labels(reports: list[FileReport]) -> list[str]:
    used = [column.label for report in reports for column in report.used_columns]
    unused = [column.label for report in reports for column in report.unused_columns]
    return list(dict.fromkeys(used + unused))


def _format_labels(reports: list[FileReport]) -> str:
    labels = [f'"{label}"' for label in _collect_labels(reports)]
    return format_names(labels, max_count=12) if labels else "its columns"


def _validate_options(options: ReadOptions) -> None:
    if (options.latitude is None) != (options.longitude is None):
        raise FieldcastError("Pass both --latitude and --longitude.")
    if not (abs(options.latitude or 0) <= 90 and abs(options.longitude or 0) <= 180):
        raise FieldcastError(
            f"--latitude must be from -90 to 90, and --longitude from -180 to 180. Received "
            f"{options.latitude} and {options.longitude}."
        )
    for selector, points in options.calibration.items():
        if not is_valid_calibration(points):
            raise FieldcastError(
                f"--calibration {selector} needs two or more RAW:TRUE points that only rise or "
                "only fall, such as 820:0,390:100."
            )
    quantity_keys = (
        key for key, q in QUANTITY_BY_KEY.items() if get_hourly_quantity(q) in HOURLY_QUANTITIES
    )
    valid_keys = (*quantity_keys, *_COLUMN_ROLES)
    for key in options.columns:
        if key not in valid_keys:
            matches = get_close_matches(key, valid_keys, 1)
            hint = f"Did you mean {matches[0]}?" if matches else f"Use {', '.join(valid_keys)}."
            raise FieldcastError(
                f'--column takes QUANTITY=HEADER, and "{key}" is not a quantity. {hint}'
            )


def _check_options_applied(
    options: ReadOptions, applied_options: set[str], reports: list[FileReport]
) -> None:
    """Raise for an option without effect, as the user would trust a file that was misread."""
    selectors = {
        f"--column {key}": selector
        for key, selector in options.columns.items()
        if selector.lower() != "none"
    }
    selectors |= {f"--unit {selector}": selector for selector in options.units}
    selectors |= {f"--calibration {selector}": selector for selector in options.calibration}
    for option, selector in selectors.items():
        if option in applied_options:
            continue
        labels = _collect_labels(reports)
        if selector in labels:
            raise FieldcastError(
                f'{option}: column "{selector}" is not used. State its quantity, as in '
                f'--column "soil_moisture={selector}".'
            )
        if matches := get_close_matches(selector, labels, 1):
            hint = f'Did you mean "{matches[0]}"?'
        else:
            hint = f"The files have {_format_labels(reports)}."
        raise FieldcastError(f'{option}: no file has a column "{selector}". {hint}')
