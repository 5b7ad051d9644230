"""Train an image classifier and write its run directory."""

import csv
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import keras
import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from PIL import Image

from fieldcast_edge.answers.image import ImageEncoder
from fieldcast_edge.answers.preprocessing import ENCODER_VERSION
from fieldcast_edge.core.util.csv_escape import escape_formula
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.runtime.manifest import (
    InputSpec,
    Manifest,
    OutputSpec,
    ScalerParameters,
    TrainingInfo,
)
from fieldcast_export.run_directory import HeldOutSet, write_run
from fieldcast_train.files.parsing.frames import check_model_name, collect_classes, format_names
from fieldcast_train.fitting.categories import find_class_indices
from fieldcast_train.fitting.loop import fit_model, set_random_seed
from fieldcast_train.fitting.splits import split_randomly
from fieldcast_train.images import evaluate, networks
from fieldcast_train.images.dataset import ImageFile, open_image_dataset, read_pixels
from fieldcast_train.images.labels import assign_labels
from fieldcast_train.report import charts, target_scores
from fieldcast_train.report.page import Section, write_page
from fieldcast_train.report.target_scores import TrainingResult

_MIN_SIZE = 16
_MAX_SIZE = 256
_MAX_DEFAULT_SIZE = 64
_MAX_PIXEL_BYTES = 4 * 2**30  # of all images after resizing
_VALIDATION_FRACTION = 0.1
_MIN_IMAGES_PER_CLASS = 6  # the fewest that leave one test and one validation image
_CALIBRATION_IMAGES = 512
_MAX_LISTED_ERRORS = 10


@dataclass(frozen=True, kw_only=True)
class _TrainingImages:
    """The decoded images, without duplicates. `labels` are indices into `output.classes`."""

    encoder: ImageEncoder
    output: OutputSpec
    paths: list[str]
    pixels: NDArray[np.uint8]
    labels: NDArray[np.int64]
    notes: list[str]


def train_image(
    source: Path | str,
    run: Path | str,
    *,
    labels: Path | str | None = None,
    target: str | None = None,
    model: networks.ImageArchitecture = "small",
    size: int | None = None,
    epochs: int | None = None,
    name: str = "image",
    seed: int = 0,
    say: Callable[[str], object] = lambda line: None,
) -> TrainingResult:
    """Fit a classifier to a directory or zip archive of images. A stratified 20% is the test set.

    Args:
        run: The run directory to write.
        labels: A table of file names and classes. By default, directory names are the classes.
        target: The label column of that table, and the name of the model's output.
        model: The architecture.
        size: The input width and height in pixels. The default is the images' size, up to 64.
        epochs: The maximum number of epochs.
        name: The model's file name and MQTT topic level.
        say: Called with each progress message.

    Raises:
        FieldcastError: There are fewer than two classes, or a class has fewer than six images.
    """
    check_model_name(name)
    if model == "published":
        if size not in (None, networks.PUBLISHED_SIZE):
            raise FieldcastError("--model published requires 64 x 64 pixels. Omit --size.")
        size = networks.PUBLISHED_SIZE
    if size is not None and not _MIN_SIZE <= size <= _MAX_SIZE:
        raise FieldcastError(f"--size {size} must be from {_MIN_SIZE} to {_MAX_SIZE} pixels.")
    dataset = _read_training_images(source, Path(labels) if labels else None, target, size)
    for note in dataset.notes:
        say(note)
    _check_class_sizes(dataset, source)

    output, pixels, size = dataset.output, dataset.pixels, dataset.encoder.width
    split = split_randomly(dataset.labels, _VALIDATION_FRACTION, seed)
    config = networks.FIT_CONFIGS[model]
    set_random_seed(seed)
    classifier = networks.build_classifier(model, size, len(output.classes))
    curves = fit_model(
        networks.build_training_model(classifier),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        networks.make_augmented_examples(pixels[split.training], dataset.labels[split.training]),
        networks.make_validation_examples(
            pixels[split.validation], dataset.labels[split.validation]
        ),
        replace(config, epochs=epochs or config.epochs, seed=seed),
    )

    network = networks.build_network(classifier, model, output.name)
    test_features = pixels[split.test].astype(np.float32)
    result = evaluate.compare_with_baseline(
        output,
        observed=dataset.labels[split.test].astype(float),
        probabilities=network.predict(test_features, batch_size=32)[output.name],
    )
    manifest = Manifest(
        task="image",
        name=name,
        shape=(size, size, 3),
        inputs=(InputSpec(name="red, green and blue", unit="0 to 255", size=3),),
        outputs=(output,),
        feature_set=ENCODER_VERSION,
        scalers={"features": ScalerParameters((networks.PIXEL_CENTRE,), (networks.PIXEL_CENTRE,))},
        training=TrainingInfo(network=model, examples=len(split.training)),
        scores=tuple(result.to_manifest_scores()),
        preprocessing=msgspec.to_builtins(dataset.encoder),
    )
    calibration_rows = np.random.default_rng(seed).permutation(split.training)[:_CALIBRATION_IMAGES]
    run_directory = Path(run)
    manifest = write_run(
        run_directory,
        network,
        manifest,
        calibration=pixels[calibration_rows].astype(np.float32),
        held_out=HeldOutSet(test_features, {output.name: result.observed}),
        curves=curves,
    ).manifest
    _write_label_table(run_directory / target_scores.HELD_OUT_FILENAME, dataset, split.test)

    summary = (
        f"The {model} network has {classifier.count_params():,} parameters and was trained on "
        f"{len(split.training):,} images. {len(split.validation):,} validation images selected "
        f"epoch {curves.best_epoch}. Scores are on the {len(split.test):,} images in held-out.csv."
    )
    error_rows = split.test[evaluate.find_confident_errors(result)]
    error_paths = [dataset.paths[row] for row in error_rows]
    sections = [
        result.build_section(),
        evaluate.build_error_gallery(result, pixels[error_rows], error_paths),
        Section("Training", [summary, charts.plot_learning_curves(curves), *dataset.notes]),
    ]
    verdict = target_scores.decide_verdict([result], "held-out images")
    report_path = run_directory / target_scores.REPORT_FILENAME
    write_page(report_path, f"Image model {manifest.id}", verdict, sections)
    scores = target_scores.build_score_table([result])
    return TrainingResult(manifest=manifest, scores=scores, verdict=verdict, report=report_path)


def _read_training_images(
    source: Path | str, label_table: Path | None, target: str | None, size: int | None
) -> _TrainingImages:
    with open_image_dataset([source]) as images:
        labelled = assign_labels(images, label_table, target)
        classes = tuple(collect_classes(labelled.classes).values())
        if len(classes) < 2:
            raise FieldcastError(
                f"{source}: all images are of one class. Put each class in its own directory, "
                "or pass a table of file names and classes with --labels."
            )
        size = size or _infer_size(labelled.images)
        if len(labelled.images) * size * size * 3 > _MAX_PIXEL_BYTES:
            raise FieldcastError(
                f"{source}: {len(labelled.images):,} images of {size} x {size} pixels need more "
                f"than {_MAX_PIXEL_BYTES >> 30} GiB of memory. Pass a smaller --size."
            )
        encoder = ImageEncoder(size, size)
        pixels, errors = read_pixels(labelled.images, encoder)
    rows, exclusion_notes = _select_usable_images(labelled.images, pixels, errors)
    labels = find_class_indices(labelled.classes, classes)[rows]
    counts = np.bincount(labels, minlength=len(classes))
    class_sizes = [f"{name}: {count:,}" for name, count in zip(classes, counts, strict=True)]
    summary = f"{len(rows):,} images of {size} x {size} pixels. {format_names(class_sizes)}."
    return _TrainingImages(
        encoder=encoder,
        output=OutputSpec(
            name=labelled.target, kind="classes", shape=(len(classes),), classes=classes
        ),
        paths=[str(labelled.images[row].path) for row in rows],
        pixels=pixels[rows],
        labels=labels,
        notes=[summary, *labelled.notes, *exclusion_notes],
    )


def _infer_size(images: Sequence[ImageFile]) -> int:
    """Return the median longer side of about 50 images, limited to the default size range."""
    longer_sides = []
    for image in images[:: max(len(images) // 50, 1)]:
        try:
            with Image.open(BytesIO(image.read_bytes()), formats=("JPEG", "PNG")) as header:
                longer_sides.append(max(header.size))
        except FieldcastError, OSError, ValueError, Image.DecompressionBombError:
            continue  # read_pixels reports this image
    return int(np.clip(np.median(longer_sides or [0]), _MIN_SIZE, _MAX_DEFAULT_SIZE))


def _select_usable_images(
    images: Sequence[ImageFile], pixels: NDArray[np.uint8], errors: dict[int, str]
) -> tuple[NDArray[np.int64], list[str]]:
    """Return the indices of the decoded, unique images, and notes on the others.

    A duplicate could otherwise occur in both the training set and the test set.
    """
    indices_by_digest: dict[bytes, int] = {}
    for index, image_pixels in enumerate(pixels):
        if index not in errors:
            indices_by_digest.setdefault(hashlib.sha256(image_pixels).digest(), index)
    notes = [
        f"Excluded {images[index].path}: {error}."
        for index, error in list(errors.items())[:_MAX_LISTED_ERRORS]
    ]
    if len(errors) > len(notes):
        notes.append(f"Excluded {len(errors) - len(notes):,} more unreadable images.")
    if duplicate_count := len(pixels) - len(errors) - len(indices_by_digest):
        notes.append(f"Excluded {duplicate_count:,} duplicate images.")
    return np.array(list(indices_by_digest.values()), np.int64), notes


def _check_class_sizes(dataset: _TrainingImages, source: Path | str) -> None:
    classes = dataset.output.classes
    counts = np.bincount(dataset.labels, minlength=len(classes))
    if counts.min() < _MIN_IMAGES_PER_CLASS:
        raise FieldcastError(
            f'{source}: the class "{classes[counts.argmin()]}" has {counts.min()} usable images, '
            f"but each class requires {_MIN_IMAGES_PER_CLASS}. Add images, or remove the class."
        )


def _write_label_table(path: Path, dataset: _TrainingImages, rows: NDArray[np.int64]) -> None:
    """Write the paths and classes of `rows` in the format that `evaluate --labels` reads."""
    records = [("id", dataset.output.name)]
    records += [(dataset.paths[row], dataset.output.classes[dataset.labels[row]]) for row in rows]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(map(escape_formula, record) for record in records)
