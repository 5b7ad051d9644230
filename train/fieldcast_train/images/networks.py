"""The convolutional networks and their data augmentation."""

import math
from typing import Any, Literal

import keras
import numpy as np
from keras import layers, ops
from numpy.typing import NDArray

from fieldcast_export.network import Network, Tensor
from fieldcast_train.fitting.loop import (
    ExampleGenerator,
    Examples,
    FitConfig,
    compute_class_weights,
)

type ImageArchitecture = Literal["small", "published"]

PIXEL_CENTRE = 128.0  # scaled = (value - PIXEL_CENTRE) / PIXEL_CENTRE
PUBLISHED_SIZE = 64
FIT_CONFIGS: dict[ImageArchitecture, FitConfig] = {
    # The best weights occur late in the one-cycle schedule, so the patience is long.
    "small": FitConfig(
        epochs=90,
        batch_size=64,
        learning_rate=4e-3,
        optimizer="adamw",
        weight_decay=0.05,
        schedule="one_cycle",
        patience=45,
    ),
    "published": FitConfig(epochs=30, batch_size=32, schedule="plateau", patience=9),
}

_ORIENTATION_COUNT = 8  # four rotations of a square, each with and without mirroring
_MIN_EXAMPLES_PER_EPOCH = 512
_MAX_BRIGHTNESS_CHANGE = 0.1


def build_classifier(architecture: ImageArchitecture, size: int, class_count: int) -> keras.Model:
    """Build a model from (size, size, 3) scaled pixels to class logits."""
    x = pixels = keras.Input((size, size, 3))
    if architecture == "published":
        for filters in (32, 64, 128, 512):
            x = layers.MaxPool2D()(_add_convolution_block(x, filters, padding="valid"))
        x = layers.Dropout(0.5)(layers.Dense(256, "relu")(layers.Flatten()(x)))
    else:
        x = _add_convolution_block(x, 16, strides=2 if size >= 64 else 1)
        for stage in ((32, 32), (64, 64), (96,)):
            x = layers.MaxPool2D(padding="same")(x)
            for filters in stage:
                x = _add_convolution_block(x, filters)
        x = layers.Dropout(0.1)(layers.GlobalAveragePooling2D()(x))
    return keras.Model(pixels, layers.Dense(class_count)(x))


def build_training_model(classifier: keras.Model) -> keras.Model:
    """Wrap `classifier` to take uint8 pixels and a brightness gain.

    An epoch of augmented images then needs a quarter of the memory that float32 would.
    """
    pixels, gain = keras.Input(classifier.input_shape[1:], dtype="uint8"), keras.Input((1, 1, 1))
    logits = classifier(_scale_pixels(ops.cast(pixels, "float32") * gain))
    return keras.Model([pixels, gain], logits)


def make_validation_examples(pixels: NDArray[np.uint8], labels: NDArray[Any]) -> Examples:
    """Return unaugmented, class-balanced examples for the training model."""
    gain = np.ones((len(pixels), 1, 1, 1), np.float32)
    return Examples([pixels, gain], labels, compute_class_weights(labels))


def make_augmented_examples(pixels: NDArray[np.uint8], labels: NDArray[Any]) -> ExampleGenerator:
    """Return class-balanced examples with a random orientation and brightness in each epoch."""
    rows = np.tile(np.arange(len(pixels)), math.ceil(_MIN_EXAMPLES_PER_EPOCH / len(pixels)))
    sample_weights = compute_class_weights(labels)[rows]

    def draw_examples(rng: np.random.Generator) -> Examples:
        images, orientations = pixels[rows], rng.integers(_ORIENTATION_COUNT, size=len(rows))
        for orientation in range(1, _ORIENTATION_COUNT):
            selected = orientations == orientation
            images[selected] = _reorient_images(images[selected], orientation, np)
        gain = rng.uniform(
            1 - _MAX_BRIGHTNESS_CHANGE, 1 + _MAX_BRIGHTNESS_CHANGE, (len(rows), 1, 1, 1)
        )
        return Examples([images, gain.astype(np.float32)], labels[rows], sample_weights)

    return ExampleGenerator(draw_examples)


def build_network(classifier: keras.Model, architecture: ImageArchitecture, target: str) -> Network:
    """Build the network for export. "small" averages its logits over all eight orientations."""
    shape, class_count = classifier.input_shape[1:], classifier.output_shape[-1]
    orientation_count = _ORIENTATION_COUNT if architecture == "small" else 1
    scaled_pixels = keras.Input(shape)
    reoriented = [_reorient_images(scaled_pixels, index, ops) for index in range(orientation_count)]
    logits = classifier(ops.concatenate(reoriented))
    logits = ops.transpose(ops.reshape(logits, (orientation_count, -1, class_count)), (1, 0, 2))
    return Network.from_core(
        keras.Model(scaled_pixels, logits),
        shape,
        before=_scale_pixels,
        after=lambda _, logits: {target: ops.softmax(ops.mean(logits, axis=1))},
    )


def _add_convolution_block(
    x: Tensor, filters: int, strides: int = 1, padding: str = "same"
) -> Tensor:
    x = layers.Conv2D(filters, 3, strides, padding, use_bias=False)(x)
    return layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))


def _scale_pixels(pixels: Tensor) -> Tensor:
    return pixels * (1 / PIXEL_CENTRE) - 1.0


def _reorient_images(images: Tensor, orientation: int, backend: Any) -> Tensor:
    """Apply the bits of `orientation`: 1 flips vertically, 2 horizontally, and 4 transposes.

    `backend` is numpy or keras.ops.
    """
    for axis in (1, 2):
        if orientation & axis:
            images = backend.flip(images, axis)
    return backend.transpose(images, (0, 2, 1, 3)) if orientation & 4 else images
