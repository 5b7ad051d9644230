"""Run an image model on files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fieldcast_edge.answers.image import ImageEncoder
from fieldcast_edge.answers.preprocessing import load_encoder
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.runtime import Model
from fieldcast_train.images.dataset import (
    ImageFile,
    build_image_ids,
    open_image_dataset,
    read_pixels,
)

_BATCH_SIZE = 256
_BOOLEAN_CLASSES = {("0", "1"), ("false", "true"), ("no", "yes"), ("n", "y")}


def predict_image(model: Model, files: Sequence[Path | str]) -> pd.DataFrame:
    """Classify each image in `files`, which are directories, zip archives or single images.

    Returns:
        One row per image, starting with its `id`. For a boolean label, the target column holds
        the probability of true. Otherwise it holds the most probable class, and each class has a
        probability column. An unreadable image has only a message in `problem`.
    """
    output = model.manifest.outputs[0]
    with open_image_dataset(files) as images:
        probabilities, errors = classify_images(model, images)
    rounded = probabilities.astype(float).round(8)
    columns = [pd.Series(build_image_ids(images), name="id")]
    if tuple(name.casefold() for name in output.classes) in _BOOLEAN_CLASSES:
        columns.append(pd.Series(rounded[:, 1], name=output.name))
    else:
        predicted_classes = np.array(output.classes)[probabilities.argmax(axis=1)]
        columns.append(pd.Series(predicted_classes, name=output.name).drop(list(errors)))
        columns += [
            pd.Series(rounded[:, index], name=name) for index, name in enumerate(output.classes)
        ]
    if errors:
        columns.append(pd.Series(errors, name="problem"))
    return pd.concat(columns, axis=1)


def classify_images(model: Model, images: Sequence[ImageFile]) -> tuple[Floats, dict[int, str]]:
    """Return (images, classes) probabilities, and error messages by index for the NaN rows."""
    encoder, output = load_encoder(model.manifest, ImageEncoder), model.manifest.outputs[0]
    batches, errors = [], dict[int, str]()
    for start in range(0, len(images), _BATCH_SIZE):
        pixels, batch_errors = read_pixels(images[start : start + _BATCH_SIZE], encoder)
        batches.append(model.run(pixels)[output.name])
        errors |= {start + index: error for index, error in batch_errors.items()}
    probabilities = np.concatenate(batches)
    probabilities[list(errors)] = np.nan
    return probabilities, errors
