"""Run a yield model on files, optionally with what-if adjustments to its inputs."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fieldcast_edge.answers.cells import normalize_label
from fieldcast_edge.answers.crop_yield import (
    OUT_OF_RANGE_MESSAGE,
    Adjustments,
    NumericInput,
    YieldEncoder,
)
from fieldcast_edge.answers.preprocessing import load_encoder
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.runtime import Model
from fieldcast_train.files import expand_paths
from fieldcast_train.files.parsing.frames import add_diagnostic_columns, format_names
from fieldcast_train.options import DateOrder
from fieldcast_train.yields.data.panel import read_prediction_panel

_WHAT_IF_PATTERN = re.compile(
    r"(?P<name>.*?)\s*=?\s*(?P<amount>[+-]\d{1,9}(?:\.\d+)?)\s*(?P<unit>%|°?\s?C|degC)?",
    re.IGNORECASE,
)


def predict_yield(
    model: Model,
    files: Sequence[Path | str],
    what_if: Sequence[str] = (),
    date_order: DateOrder | None = None,
) -> pd.DataFrame:
    """Predict the yield for each region and year in `files`.

    Args:
        what_if: Adjustments such as "temperature=+2" (°C), "rain=-20%" or "awc=+3", which are
            applied together.

    Returns:
        The keys, the yield under its training header, and `outside_training_range`. With
        `what_if`, the yield is the adjusted one, and `unchanged`, `change` and `changed` (the
        names of the adjusted inputs) are added.
    """
    encoder, target = load_encoder(model.manifest, YieldEncoder), model.manifest.outputs[0].name
    adjustments = _parse_adjustments(what_if, encoder)
    panel = read_prediction_panel(expand_paths(files), encoder, date_order)
    keys, columns = panel.to_encoder_inputs()
    features, diagnostics = encoder.encode(keys, columns, adjustments)
    predictions = {target: model.run(features)[target][:, 0]}
    if adjustments:
        unchanged = model.run(encoder.encode(keys, columns)[0])[target][:, 0]
        predictions |= {"unchanged": unchanged, "change": predictions[target] - unchanged}
    key_columns = {encoder.headers[role]: keys[role] for role in keys if role in encoder.headers}
    frame = pd.DataFrame({**key_columns, **predictions}).astype({encoder.headers["year"]: int})
    if adjustments:
        frame["changed"] = ", ".join(adjustments)
    out_of_range_rows = [
        row
        for row, warnings in diagnostics.warnings.items()
        if any(OUT_OF_RANGE_MESSAGE in warning for warning in warnings)
    ]
    frame["outside_training_range"] = np.isin(np.arange(len(frame)), out_of_range_rows)
    return add_diagnostic_columns(frame, diagnostics, list(predictions))


def _parse_adjustments(expressions: Sequence[str], encoder: YieldEncoder) -> Adjustments:
    """Parse --what-if expressions into a (factor, addend) for each input."""
    adjustments: dict[str, tuple[float, float]] = {}
    for expression in expressions:
        match = _WHAT_IF_PATTERN.fullmatch(expression.strip().replace("−", "-"))
        if not match or (not match["name"] and match["unit"] in (None, "%")):
            raise FieldcastError(
                f'--what-if "{expression}": expected a name and a signed change, such as '
                "temperature=+2 or rain=-20%."
            )
        name, amount = normalize_label(match["name"] or "temperature"), float(match["amount"])
        is_percent = match["unit"] == "%"
        if not (numeric_inputs := _find_inputs(name, encoder)):
            raise FieldcastError(
                f'--what-if "{expression}": the model has no input "{name}". Its numeric inputs '
                f"are {format_names(encoder.input_slices)}."
            )
        for numeric_input in numeric_inputs:
            if match["unit"] and is_percent == (numeric_input.kind == "temperature"):
                raise FieldcastError(
                    f'--what-if "{expression}": change temperatures in °C, and other inputs in % '
                    "or in their own units."
                )
            if numeric_input.name in adjustments:
                raise FieldcastError(f'--what-if changes "{numeric_input.name}" twice. Remove one.')
            adjustments[numeric_input.name] = (1 + amount / 100, 0) if is_percent else (1, amount)
    return adjustments


def _find_inputs(name: str, encoder: YieldEncoder) -> list[NumericInput]:
    """Return the input called `name`, or else all inputs of the kind "temperature" or "rain"."""
    by_name = [each for each in encoder.numeric_inputs if normalize_label(each.name) == name]
    return by_name or [each for each in encoder.numeric_inputs if each.kind == name != "other"]
