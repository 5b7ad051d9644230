"""Array types of the file reader, and operations on columns of text cells."""

from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from fieldcast_edge.core.util.arrays import Doubles

type StringArray = Any  # a pyarrow array of trimmed strings, without nulls
type IndexArray = NDArray[np.intp]
type BoolArray = NDArray[np.bool_]

_SAMPLE_SIZE = 50


def factorize_cells(cells: StringArray) -> tuple[list[str], IndexArray]:
    """Return the distinct texts in order of appearance, and each cell's index into that list."""
    distinct_texts = pc.unique(cells)
    return distinct_texts.to_pylist(), np.asarray(pc.index_in(cells, distinct_texts), np.intp)


def sample_cells(cells: StringArray) -> list[str]:
    """Return 50 evenly spaced cells of a non-empty column. A shorter column repeats cells."""
    indices = np.linspace(0, len(cells) - 1, _SAMPLE_SIZE).astype(int)
    return list(cells.take(indices).to_pylist())


def drop_nan(values: Doubles) -> Doubles:
    """Return a copy of `values` without its NaN elements."""
    return values[~np.isnan(values)]
