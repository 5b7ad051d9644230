"""Score an image model, and build the report sections that evaluation and training share."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray

from fieldcast_edge.answers.image import ImageEncoder
from fieldcast_edge.answers.preprocessing import load_encoder
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.runtime import Model
from fieldcast_edge.runtime.manifest import OutputSpec
from fieldcast_train.files.parsing.frames import format_names
from fieldcast_train.fitting.categories import find_class_indices
from fieldcast_train.images.dataset import open_image_dataset, read_pixels
from fieldcast_train.images.labels import assign_labels
from fieldcast_train.images.predict import classify_images
from fieldcast_train.report import charts, target_scores
from fieldcast_train.report.page import Section, write_page
from fieldcast_train.report.target_scores import EvaluationResult, TargetPredictions

_MAJORITY_BASELINE = "the commonest class"
_MAX_GALLERY_IMAGES = 16
_GALLERY_COLUMNS = 8
_MAX_NOTES = 20


def evaluate_image(
    model: Model,
    files: Sequence[Path | str],
    report_path: Path,
    labels: Path | None = None,
    reference: Model | None = None,
) -> EvaluationResult:
    """Score `model` on images and write the HTML report.

    Classes come from the table `labels`, or else from the images' directory names.

    Args:
        reference: Another image model, which the verdict compares with instead of the baseline.
    """
    output, encoder = model.manifest.outputs[0], load_encoder(model.manifest, ImageEncoder)
    with open_image_dataset(files) as all_images:
        dataset = assign_labels(all_images, labels, target=None, default_target=output.name)
        class_indices = find_class_indices(dataset.classes, output.classes)
        known_rows = np.flatnonzero(class_indices >= 0)
        images = [dataset.images[row] for row in known_rows]
        probabilities, errors = (
            classify_images(model, images) if images else (np.empty(0, np.float32), {})
        )
        if len(errors) == len(images):
            raise FieldcastError(
                f"No readable image has one of the model's classes: {format_names(output.classes)}"
                ". Put the images in directories with those names, or pass --labels."
            )
        observed = class_indices[known_rows].astype(float)
        observed[list(errors)] = np.nan
        result = compare_with_baseline(output, observed, probabilities)
        if reference:
            reference_name = reference.manifest.outputs[0].name
            outputs = {reference_name: classify_images(reference, images)[0]}
            result = result.add_reference(reference.manifest, outputs)
        misclassified = [images[row] for row in find_confident_errors(result)]
        pixels, _ = read_pixels(misclassified, encoder)
    notes = []
    if unknown_count := len(dataset.images) - len(images):
        notes.append(f"Excluded {unknown_count:,} images of classes unknown to the model.")
    notes += dataset.notes
    notes += [f"Excluded {images[index].path}: {error}." for index, error in errors.items()]
    sections = [
        result.build_section(),
        build_error_gallery(result, pixels, [str(image.path) for image in misclassified]),
        target_scores.build_curves_section(model.manifest),
        Section("Data", [target_scores.TRAINING_OVERLAP_NOTE, *notes[:_MAX_NOTES]]),
    ]
    verdict = target_scores.decide_verdict([result], "images")
    write_page(report_path, f"Image model {model.manifest.id}", verdict, sections)
    return EvaluationResult(target_scores.build_score_table([result]), verdict)


def compare_with_baseline(
    output: OutputSpec, observed: NDArray[Any], probabilities: Floats
) -> TargetPredictions:
    """Pair the model's `probabilities` with the majority-class baseline.

    `observed` holds class indices, with NaN for images that are not scored.
    """
    counts = np.bincount(observed[~np.isnan(observed)].astype(int), minlength=len(output.classes))
    frequencies = np.broadcast_to(counts / counts.sum(), probabilities.shape)
    return TargetPredictions(
        output=output,
        observed=observed,
        predictions={"network": probabilities, _MAJORITY_BASELINE: frequencies},
        trivial_baselines=[_MAJORITY_BASELINE],
    )


def find_confident_errors(result: TargetPredictions) -> NDArray[np.int64]:
    """Return the indices of up to 16 misclassified images, most confident first."""
    probabilities = result.predictions["network"]
    rows = np.flatnonzero(result.observed_mask & (probabilities.argmax(axis=1) != result.observed))
    return rows[np.argsort(-probabilities[rows].max(axis=1))][:_MAX_GALLERY_IMAGES]


def build_error_gallery(
    result: TargetPredictions, pixels: NDArray[np.uint8], paths: Sequence[str]
) -> Section:
    """Build the report section for `find_confident_errors`, given those images and their paths."""
    title, rows = "Most confident errors", find_confident_errors(result)
    if not len(rows):
        return Section(title, ["No image was misclassified."])
    grid_rows = math.ceil(len(rows) / _GALLERY_COLUMNS)
    figure = Figure(figsize=(charts.FULL_WIDTH, 1.4 * grid_rows), layout="tight")
    for position, image in enumerate(pixels, 1):
        axes = figure.add_subplot(grid_rows, _GALLERY_COLUMNS, position)
        axes.imshow(image, interpolation="none")
        axes.set_title(str(position), fontsize=9)
        axes.set_axis_off()
    classes, probabilities = np.array(result.output.classes), result.predictions["network"][rows]
    table = {
        "": range(1, len(rows) + 1),
        "image": paths,
        "labelled": classes[result.observed[rows].astype(int)],
        "predicted": classes[probabilities.argmax(axis=1)],
        "probability": probabilities.max(axis=1),
    }
    return Section(title, ["Check the labels of these images first.", figure, pd.DataFrame(table)])
