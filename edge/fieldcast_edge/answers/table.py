"""Encoding of table rows as model features.

The `encode` method of each feature type returns its feature columns, with shape (rows, n), and a
mask of the rows whose cell is not blank.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from fieldcast_edge.answers import cells
from fieldcast_edge.answers.cells import Column, Columns, RowDiagnostics
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.util.arrays import Doubles, Floats
from fieldcast_edge.core.util.payloads import format_value
from fieldcast_edge.runtime.manifest import InputSpec

_DAYS_PER_YEAR = 365.2425
_MAX_LISTED_NAMES = 40

_QUANTITY_BY_NAME = {cells.normalize_name(quantity.key): quantity for quantity in Quantity}

_EncodedColumn = tuple[Doubles, NDArray[np.bool_]]


class NumericFeature(Struct, frozen=True, tag="number", tag_field="kind"):
    """A numeric column.

    Attributes:
        fill_value: Replaces a missing value.
        minimum: Smallest value in the training data.
        maximum: Largest value in the training data.
        has_mask: If true, a second feature is 1 where the value is present, and 0 otherwise.
        drift_margin: Set for a model that was split by time, whose inputs may drift. A value that
            is outside the training range by more than this fraction of its width gets a warning.
    """

    name: str
    fill_value: float = field(name="fill")
    minimum: float = field(name="low")
    maximum: float = field(name="high")
    has_mask: bool = field(default=False, name="gaps")
    drift_margin: float | None = None

    def get_input_specs(self) -> list[InputSpec]:
        """Describe the value, and the mask if there is one."""
        specs = [InputSpec(self.name)]
        if self.has_mask:
            specs.append(InputSpec(f"{self.name} given", unit="mask"))
        return specs

    def encode(self, column: Column, diagnostics: RowDiagnostics) -> _EncodedColumn:
        """Encode `column`. Warn of missing values, and of those outside the training range."""
        name = format_value(self.name)
        values = cells.parse_numbers(column, self.name, diagnostics)
        is_present = ~np.isnan(values)
        diagnostics.add_warning(~is_present, f"{name} is missing, so {self.fill_value:g} was used")
        width, limits = self.maximum - self.minimum, f"{self.minimum:g} to {self.maximum:g}"
        excess = np.maximum(self.minimum - values, values - self.maximum)
        is_far = excess > width / 2
        diagnostics.add_warning(is_far, f"{name} is far outside the training range, {limits}")
        if self.drift_margin is not None:
            diagnostics.add_warning(
                (excess > self.drift_margin * width) & ~is_far,
                f"{name} has drifted outside the training range, {limits}",
            )
        filled = np.where(is_present, values, self.fill_value)
        return np.column_stack([filled, is_present] if self.has_mask else [filled]), is_present


class CategoricalFeature(Struct, frozen=True, dict=True, tag="category", tag_field="kind"):
    """A one-hot encoded column.

    Attributes:
        class_fractions: Each class's fraction of the training rows. This vector encodes a missing
            or unknown class.
    """

    name: str
    classes: tuple[str, ...]
    class_fractions: tuple[float, ...] = field(name="shares")

    @cached_property
    def class_indices(self) -> dict[str, int]:
        """The index of each class, keyed by `normalize_label`."""
        return {cells.normalize_label(label): index for index, label in enumerate(self.classes)}

    def get_input_specs(self) -> list[InputSpec]:
        """Describe the one-hot vector."""
        return [InputSpec(self.name, unit="one-hot", size=len(self.classes))]

    def encode(self, column: Column, diagnostics: RowDiagnostics) -> _EncodedColumn:
        """Encode `column`. Warn of missing and unknown classes."""
        name = format_value(self.name)
        codes = cells.encode_labels(column, self.class_indices)
        is_present = codes != cells.BLANK_LABEL_CODE
        diagnostics.add_warning(~is_present, f"{name} is missing, so the average class was used")
        for row in (codes == cells.UNKNOWN_LABEL_CODE).nonzero()[0].tolist():
            diagnostics.warnings[row].append(
                f"{name} is {format_value(cells.format_label(column[row]))}, which is not in the "
                "training data, so the average class was used"
            )
        # The two negative codes index the last two rows.
        vectors = np.vstack([np.eye(len(self.classes)), self.class_fractions, self.class_fractions])
        return vectors[codes], is_present


class DateFeature(Struct, frozen=True, tag="date", tag_field="kind"):
    """A date column, encoded as the sine and cosine of the time of year."""

    name: str

    def get_input_specs(self) -> list[InputSpec]:
        """Describe the sine and the cosine."""
        return [InputSpec(self.name, unit="sine and cosine of the year", size=2)]

    def encode(self, column: Column, diagnostics: RowDiagnostics) -> _EncodedColumn:
        """Encode `column`. A missing date gives two zeros and a warning."""
        angles = cells.parse_dates(column, self.name, diagnostics) * (2 * np.pi / _DAYS_PER_YEAR)
        is_present = ~np.isnan(angles)
        diagnostics.add_warning(
            ~is_present, f"{format_value(self.name)} is missing, so no season was assumed"
        )
        return np.nan_to_num(np.column_stack([np.sin(angles), np.cos(angles)])), is_present


TableFeature = NumericFeature | CategoricalFeature | DateFeature


def find_quantity(column_name: str) -> Quantity | None:
    """Return the quantity whose key is `column_name`, compared by `normalize_name`, or None."""
    return _QUANTITY_BY_NAME.get(cells.normalize_name(column_name))


class TableEncoder(Struct, frozen=True):
    """The input encoder of a table model. It concatenates the columns of `features` in order."""

    features: tuple[TableFeature, ...] = field(name="fields")

    def encode(self, columns: Columns, row_count: int) -> tuple[Floats, RowDiagnostics]:
        """Encode a table. An absent column is treated as blank.

        Every row gets finite features, including the rows that have an error.
        """
        diagnostics = RowDiagnostics()
        blank_column = np.full(row_count, np.nan)
        encoded_columns = [
            feature.encode(columns.get(feature.name, blank_column), diagnostics)
            for feature in self.features
        ]
        blocks, presence_masks = zip(*encoded_columns, strict=True)
        empty_rows = (~np.any(presence_masks, axis=0)).nonzero()[0]
        if len(empty_rows):
            names = (format_value(feature.name) for feature in self.features[:_MAX_LISTED_NAMES])
            diagnostics.add_error(
                empty_rows, f"none of the model's inputs is given: {', '.join(names)}"
            )
        return np.concatenate(blocks, axis=1, dtype=np.float32), diagnostics

    def encode_record(self, record: Mapping[str, Any]) -> tuple[Floats, RowDiagnostics]:
        """Encode one record as a table with one row."""
        fields = cells.select_fields(record, (feature.name for feature in self.features))
        return self.encode({name: [value] for name, value in fields.items()}, row_count=1)
