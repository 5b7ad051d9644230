"""Match the outputs of an imported table model to the target columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from fieldcast_edge.answers.cells import format_label
from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.files.parsing import frames
from fieldcast_train.fitting.categories import find_class_indices
from fieldcast_train.importing.columns import find_option_value

_MIN_PERMUTED_ACCURACY = 0.8
_MIN_ACCURACY_GAIN = 0.3


@dataclass(frozen=True, kw_only=True)
class OutputSlice:
    """The part of the model's outputs that predicts the column `target`.

    Attributes:
        output_index: Which of the model's flattened outputs.
        columns: The elements of that output.
        classes: The class of each element, or none for a regression. A single element is the
            probability of the second of two classes.
        is_logit: True if the values still need a softmax or a sigmoid.
    """

    target: str
    output_index: int
    columns: slice
    classes: tuple[str, ...] = ()
    is_logit: bool = False

    def select(self, outputs: Sequence[Any]) -> Any:
        """Return this target's (rows, elements) part of the model's `outputs`."""
        return outputs[self.output_index][:, self.columns]

    def compute_probabilities(self, outputs: Sequence[Any], backend: Any = np) -> Any:
        """Return the (rows, classes) probabilities, computed with numpy or keras.ops."""
        values = self.select(outputs)
        if values.shape[1] == 1:
            complement = values * 0.0 if self.is_logit else 1.0 - values
            values = backend.concatenate([complement, values], axis=1)
        if not self.is_logit:
            return values
        exponentials = backend.exp(values - backend.max(values, axis=1, keepdims=True))
        return exponentials / backend.sum(exponentials, axis=1, keepdims=True)


def assign_outputs(
    outputs: Sequence[Doubles], targets: pd.DataFrame, classes: Mapping[str, Sequence[str]]
) -> list[OutputSlice]:
    """Assign the columns of `targets`, in order, to the model's (rows, elements) `outputs`.

    A class output takes one target, and a regression output one target per element.

    Args:
        classes: The class order by target. The default is sorted, as scikit-learn's encoders are.

    Raises:
        FieldcastError: The numbers of targets or classes do not fit, or the classes are permuted.
    """
    headers, slices = list(targets.columns), list[OutputSlice]()
    widths = [values.shape[1] for values in outputs]
    count_error = FieldcastError(
        f"The model's outputs have {frames.format_names(widths)} values, which does not fit "
        f"--target {frames.format_names(headers)}. Pass one --target for each predicted number "
        "and each class output, in the model's order."
    )
    for index, values in enumerate(outputs):
        if len(slices) >= len(headers):
            raise count_error
        column, width = targets[headers[len(slices)]], widths[index]
        stated_classes = find_option_value(classes, str(column.name))
        is_probability = bool(values.min() >= 0 and values.max() <= 1) and (
            width == 1 or np.allclose(values.sum(axis=1), 1, atol=1e-3)
        )
        has_spare_targets = len(headers) - len(slices) > len(outputs) - index
        if stated_classes or _is_class_output(column, width, is_probability, has_spare_targets):
            output_slice = OutputSlice(
                target=str(column.name),
                output_index=index,
                columns=slice(width),
                classes=_resolve_classes(column, max(width, 2), stated_classes),
                is_logit=not is_probability,
            )
            if not stated_classes:
                _check_class_order(output_slice, outputs, column)
            slices.append(output_slice)
            continue
        for element, header in enumerate(headers[len(slices) : len(slices) + width]):
            slices.append(
                OutputSlice(target=header, output_index=index, columns=slice(element, element + 1))
            )
        if slices[-1].columns.stop != width:
            raise count_error
    if len(slices) < len(headers):
        raise count_error
    return slices


def _is_class_output(
    column: pd.Series[Any], width: int, is_probability: bool, has_spare_targets: bool
) -> bool:
    numbers = frames.parse_numeric_column(column)
    if numbers is None:
        return True
    distinct_values = numbers.dropna().unique()
    if width == 1:
        return is_probability and set(distinct_values) <= {0, 1}
    return len(distinct_values) <= width and (is_probability or not has_spare_targets)


def _resolve_classes(
    column: pd.Series[Any], class_count: int, stated_classes: Sequence[str] | None
) -> tuple[str, ...]:
    classes = [format_label(value) for value in sorted(column.dropna().unique())]
    indices = [str(index) for index in range(class_count)]
    if stated_classes:
        classes = list(stated_classes)
    elif set(classes) <= set(indices):
        classes = indices
    if len(classes) != class_count:
        raise FieldcastError(
            f'The model has {class_count} classes for "{column.name}", but {len(classes)} are '
            f'known: {frames.format_names(classes)}. Pass --classes "{column.name}=A,B,..." with '
            "all of them, in the model's order."
        )
    return tuple(classes)


def _check_class_order(
    output_slice: OutputSlice, outputs: Sequence[Doubles], column: pd.Series[Any]
) -> None:
    """Reject the assumed class order if the model is accurate only with another one."""
    classes = output_slice.classes
    observed = find_class_indices(column.to_numpy(object), classes)
    predicted = output_slice.compute_probabilities(outputs).argmax(axis=1)
    confusion = np.zeros((len(classes), len(classes)))
    np.add.at(confusion, (predicted[observed >= 0], observed[observed >= 0]), 1)
    # Each class counts equally, so that predicting only the majority class is not accurate.
    recalls = (
        confusion / np.maximum(confusion.sum(axis=0), 1) / max(len(set(observed[observed >= 0])), 1)
    )
    rows, order = linear_sum_assignment(recalls, maximize=True)
    accuracy, permuted_accuracy = np.trace(recalls), recalls[rows, order].sum()
    if permuted_accuracy >= max(_MIN_PERMUTED_ACCURACY, accuracy + _MIN_ACCURACY_GAIN):
        raise FieldcastError(
            f'The classes of "{column.name}" are not in sorted order: balanced accuracy is '
            f"{accuracy:.0%} in that order, and {permuted_accuracy:.0%} in another. Pass --classes "
            f'"{column.name}={",".join(classes[index] for index in order)}".'
        )
