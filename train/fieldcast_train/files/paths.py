"""Expansion and validation of path arguments. Windows shells do not expand wildcards."""

import glob
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from fieldcast_edge.errors import FieldcastError

type PathArguments = str | Path | Iterable[str | Path]

_TABLE_SUFFIXES = {
    *(".csv", ".tsv", ".txt", ".dat", ".json", ".stm"),
    *(".xlsx", ".xlsm", ".xls", ".ods", ".parquet"),
}


def to_path_list(paths: PathArguments) -> list[Path]:
    """Convert one path, or several, to a list. Nothing is expanded."""
    return [Path(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]


def expand_paths(paths: PathArguments) -> list[Path]:
    """Return the data files that `paths` name, each once and in argument order.

    A directory expands to the tables directly in it, and a glob pattern to its matches.

    Raises:
        FieldcastError: `paths` is empty, or one of them matches no file.
    """
    files: dict[Path, Path] = {}
    for path in to_path_list(paths):
        for file in sorted(_expand_path(path)):
            files.setdefault(file.resolve(), file)
    if not files:
        raise FieldcastError("No file was given.")
    return list(files.values())


def check_output_path(output_path: Path, input_paths: Iterable[Path]) -> None:
    """Raise FieldcastError if `output_path` is a directory or one of the input files.

    Directories and glob patterns in `input_paths` are expanded first.
    """
    if output_path.is_dir():
        raise FieldcastError(f"--output {output_path} is a directory. Pass a file path.")
    if not output_path.exists():
        return
    input_files = []
    for path in input_paths:
        with suppress(FieldcastError):  # a directory of images contains no table
            input_files += _expand_path(path)
    if any(map(output_path.samefile, input_files)):
        raise FieldcastError(
            f"--output {output_path} would overwrite an input file. Choose a different path."
        )


def _expand_path(argument: Path) -> list[Path]:
    path = argument.expanduser()
    if path.is_dir():
        tables = [file for file in path.iterdir() if file.suffix.lower() in _TABLE_SUFFIXES]
        if files := list(filter(_is_data_file, tables)):
            return files
        raise FieldcastError(f"{argument}: this directory holds no CSV, xlsx or Parquet file.")
    if path.exists():
        return [path]
    matches = glob.glob(str(path), recursive=True)  # noqa: PTH207 (Path.glob needs a relative one)
    if files := list(filter(_is_data_file, map(Path, matches))):
        return files
    raise FieldcastError(f"{argument}: no such file.")


def _is_data_file(path: Path) -> bool:
    """Exclude hidden files, Excel's lock files, read-me files and ISMN's site descriptions."""
    name = path.name.lower()
    is_description = "readme" in name or name.endswith("_static_variables.csv")
    return path.is_file() and not name.startswith((".", "~$")) and not is_description
