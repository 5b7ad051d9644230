"""Class labels: one-hot encodings of inputs, and class indices of targets."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldcast_edge.answers.cells import Column, encode_labels, normalize_label
from fieldcast_edge.answers.table import CategoricalFeature
from fieldcast_train.files.parsing.frames import collect_classes

MAX_CLASSES = 100


def fit_category(name: str, column: NDArray[Any]) -> CategoricalFeature:
    """Fit a one-hot encoding to the MAX_CLASSES most frequent labels in `column`."""
    classes = list(collect_classes(column).values())
    class_indices = find_class_indices(column, classes)
    counts = np.bincount(class_indices[class_indices >= 0], minlength=len(classes))
    most_frequent = np.sort(np.argsort(-counts, kind="stable")[:MAX_CLASSES])
    fractions = (counts[most_frequent] / (counts[most_frequent].sum() or 1)).round(6)
    return CategoricalFeature(
        name=name,
        classes=tuple(classes[index] for index in most_frequent),
        class_fractions=tuple(fractions.tolist()),
    )


def find_class_indices(labels: Column, classes: Iterable[str]) -> NDArray[np.int64]:
    """Return each label's index in `classes`, or a negative value if it is blank or unknown."""
    indices = {normalize_label(name): index for index, name in enumerate(classes)}
    return encode_labels(labels, indices)
