"""Run a table model on files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fieldcast_edge.answers.cells import Column, RowDiagnostics, format_label, normalize_name
from fieldcast_edge.answers.preprocessing import load_encoder
from fieldcast_edge.answers.table import DateFeature, NumericFeature, TableEncoder
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.runtime import Model
from fieldcast_train.files import expand_paths, read_table
from fieldcast_train.files.parsing import frames
from fieldcast_train.options import DateOrder


def predict_table(
    model: Model,
    files: Sequence[Path | str],
    date_order: DateOrder | None = None,
    columns: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Predict each row of `files`.

    Args:
        columns: The header for each input name that the files spell differently.

    Returns:
        The columns `file` (if there are several), `line`, those that the model does not read (such
        as an id), each target, and `<target>_probability` for a class. `note` and `problem` are
        present if any row has a warning or an error.
    """
    encoder, paths = load_encoder(model.manifest, TableEncoder), expand_paths(files)
    input_names = [
        feature.name for feature in encoder.features if not isinstance(feature, DateFeature)
    ]
    results = []
    for path in paths:
        frame = rename_columns(read_table(path), columns, encoder, path)
        features, diagnostics = encode_frame(encoder, frame, path, date_order)
        predictions = _predict_columns(model, features)
        consumed_headers = {
            frames.match_header(frame, name)
            for name in (*input_names, *predictions, "note", "problem")
        }
        passthrough = {
            header: frame[header].map(format_label).to_numpy()
            for header in frame.columns
            if header not in consumed_headers
        }
        file_column = {"file": str(path)} if len(paths) > 1 else {}
        result = pd.DataFrame(
            {**file_column, "line": frame.index.to_numpy(), **passthrough, **predictions}
        )
        results.append(frames.add_diagnostic_columns(result, diagnostics, list(predictions)))
    return results[0] if len(results) == 1 else pd.concat(results, ignore_index=True)


def rename_columns(
    frame: pd.DataFrame, columns: Mapping[str, str] | None, encoder: TableEncoder, path: Path
) -> pd.DataFrame:
    """Apply --column NAME=HEADER options, which give a file's header for each input name.

    Raises:
        FieldcastError: A name is not an input of the model, or a header is not in `frame`.
    """
    input_names = {normalize_name(feature.name): feature.name for feature in encoder.features}
    new_names = {}
    for name, header in (columns or {}).items():
        if normalize_name(name) not in input_names:
            raise FieldcastError(
                f'--column {name}={header}: the model has no input "{name}". Its inputs are '
                f"{frames.format_names(input_names.values())}."
            )
        new_names[frames.find_column(frame, header, path)] = input_names[normalize_name(name)]
    replaced = [name for name in new_names.values() if name in frame and name not in new_names]
    return frame.drop(columns=replaced).rename(columns=new_names)


def encode_frame(
    encoder: TableEncoder, frame: pd.DataFrame, path: Path, date_order: DateOrder | None
) -> tuple[Floats, RowDiagnostics]:
    """Encode every row of `frame`. Blank cells are imputed.

    Raises:
        FieldcastError: A numeric or categorical column is missing, which suggests the wrong file.
    """
    columns: dict[str, Column] = {}
    for feature in encoder.features:
        if isinstance(feature, DateFeature):
            if header := frames.match_header(frame, feature.name):
                columns[feature.name] = frames.parse_date_column(frame[header], date_order, path)
            continue
        column = frame[frames.find_column(frame, feature.name, path)]
        if isinstance(feature, NumericFeature):
            columns[feature.name] = frames.make_numeric_cells(column)
        else:
            columns[feature.name] = column.to_numpy(object)
    return encoder.encode(columns, len(frame))


def _predict_columns(model: Model, features: Floats) -> dict[str, NDArray[Any]]:
    model_outputs, columns = model.run(features), {}
    for output in model.manifest.outputs:
        values = model_outputs[output.name]
        if output.classes:
            columns[output.name] = np.array(output.classes, object)[values.argmax(axis=1)]
            columns[f"{output.name}_probability"] = values.max(axis=1)
        else:
            columns[output.name] = values[:, 0]
    return columns
