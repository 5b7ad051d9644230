"""The implementation of `fieldcast inspect`."""

from collections.abc import Callable
from pathlib import Path

from fieldcast_edge import table_csv
from fieldcast_edge.core.util.atomic_write import replace_atomically
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.files.paths import PathArguments, check_output_path, expand_paths
from fieldcast_train.files.read_report import ReadResult
from fieldcast_train.files.reading import check_has_stations, read_with_report
from fieldcast_train.files.report_text import format_details
from fieldcast_train.options import ReadOptions

_NON_CSV_SUFFIXES = (".xlsx", ".xls", ".ods", ".parquet", ".json")


def inspect(
    paths: PathArguments,
    options: ReadOptions | None = None,
    output: str | Path | None = None,
    say: Callable[[str], object] = print,
) -> ReadResult:
    """Read the files, and report in detail how they were interpreted.

    Args:
        paths: Files, directories or glob patterns.
        output: A CSV file to write the hourly table to.
        say: Receives each line of the report.

    Raises:
        FieldcastError: As for `read`, except that files without a recognised column are an error
            only with `output`. Also if `output` is an input, or has another format's suffix.
    """
    input_paths, output_path = expand_paths(paths), Path(output) if output else None
    if output_path:
        check_output_path(output_path, input_paths)
        if output_path.suffix.lower() in _NON_CSV_SUFFIXES:
            raise FieldcastError(
                f"--output {output_path}: the hourly table is CSV. Pass a path that ends in .csv."
            )
    result = read_with_report(input_paths, options)
    for line in format_details(result):
        say(line)
    if output_path:
        check_has_stations(result)
        output_path.parent.mkdir(parents=True, exist_ok=True)
        with (
            replace_atomically(output_path) as temporary_path,
            temporary_path.open("w", encoding="utf-8", newline="") as file,
        ):
            row_count = table_csv.write(result.stations, file)
        say(f"Wrote {row_count:,} rows to {output_path}")
    return result
