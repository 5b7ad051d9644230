"""The report's chart style, and the charts that several tasks share."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from fieldcast_edge.runtime.manifest import Manifest
from fieldcast_export.run_directory import LearningCurves

MODEL_COLOR, BASELINE_COLOR, OBSERVED_COLOR = "#1f6fb5", "#d9822b", "#1d2733"
FULL_WIDTH, HALF_WIDTH = 9.1, 4.5  # inches; two half-width charts fit side by side on the page

_MAX_SCATTER_POINTS = 4000
_MAX_VECTOR_POINTS = 400  # a larger scatter plot is rasterized, to keep the page small
_MAX_LABELLED_CLASSES = 30


def create_chart(
    x_label: str = "",
    y_label: str = "",
    title: str = "",
    width: float = HALF_WIDTH,
    height: float = 3.3,
) -> tuple[Figure, Axes]:
    """Create an empty chart in the report's style. `width` and `height` are in inches."""
    figure = Figure(figsize=(width, height), layout="tight")
    axes = figure.add_subplot()
    style_axes(axes, x_label, y_label, title)
    return figure, axes


def style_axes(axes: Axes, x_label: str = "", y_label: str = "", title: str = "") -> None:
    """Label `axes` and apply the report's style."""
    axes.set(xlabel=x_label, ylabel=y_label, axisbelow=True)
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=9)
    axes.grid(color="#e6eaef")


def get_learning_curves(manifest: Manifest) -> LearningCurves:
    """Return the curves that export stored in a model file. Files from release 0.1.0 have none."""
    training = manifest.training
    return LearningCurves(
        training=training.training_losses,
        validation=training.validation_losses,
        best_epoch=training.best_epoch,
    )


def plot_learning_curves(curves: LearningCurves, title: str = "Learning curves") -> Figure | None:
    """Plot the training and validation loss by epoch. Return None if there are no epochs."""
    if not curves.training:
        return None
    figure, axes = create_chart("epoch", "loss", title)
    for losses, label, color in (
        (curves.training, "training", BASELINE_COLOR),
        (curves.validation, "validation", MODEL_COLOR),
    ):
        if losses:
            axes.plot(range(1, len(losses) + 1), losses, ".-", ms=3, color=color, label=label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend(frameon=False)
    return figure


def plot_predicted_vs_observed(
    observed: ArrayLike, predicted: ArrayLike, label: str, title: str = "Predicted vs. observed"
) -> Figure:
    """Draw a scatter plot with a 1:1 line. Pairs with a NaN are dropped, and large sets sampled."""
    points = np.stack([np.ravel(observed), np.ravel(predicted)]).astype(float)
    points = points[:, np.isfinite(points).all(axis=0)]
    if points.shape[1] > _MAX_SCATTER_POINTS:
        points = np.random.default_rng(0).choice(points, _MAX_SCATTER_POINTS, replace=False, axis=1)
    is_dense = points.shape[1] > _MAX_VECTOR_POINTS
    figure, axes = create_chart(f"observed {label}", f"predicted {label}", title, height=4)
    size, alpha = (4.5, 0.25) if is_dense else (10.5, 0.7)
    axes.plot(*points, ".", ms=size, mew=0, alpha=alpha, color=MODEL_COLOR, rasterized=is_dense)
    if points.size:
        limits = [points.min(), points.max()]
        axes.plot(limits, limits, color=OBSERVED_COLOR, lw=0.8)
    return figure


def plot_bars(
    values: Mapping[str, float], label: str, title: str = "", max_bars: int = 20
) -> Figure:
    """Draw horizontal bars for the `max_bars` entries of `values` with the largest magnitude."""
    largest = sorted(values.items(), key=lambda item: abs(item[1]))[-max_bars:]
    names = [_truncate_label(name, 40) for name, _ in largest]
    lengths = [value for _, value in largest]
    width = HALF_WIDTH if max(map(len, names), default=0) < 20 else 6.5
    figure, axes = create_chart(label, "", title, width, height=1.2 + 0.26 * len(names))
    axes.barh(range(len(names)), lengths, 0.7, color=MODEL_COLOR, tick_label=names)
    axes.axvline(0, color=OBSERVED_COLOR, lw=0.8)
    axes.grid(visible=False, axis="y")
    return figure


def plot_confusion_matrix(
    counts: ArrayLike, classes: Sequence[str], title: str = "Confusion matrix"
) -> Figure:
    """Draw `counts[observed, predicted]`, shading each cell by its fraction of the row."""
    matrix = np.asarray(counts)
    width = min(FULL_WIDTH, max(HALF_WIDTH, 2 + 0.4 * len(classes)))
    figure, axes = create_chart("predicted", "observed", title, width, width * 0.9)
    fractions = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1, interpolation="none", aspect="auto")
    axes.grid(visible=False)
    if len(classes) <= _MAX_LABELLED_CLASSES:
        names = [_truncate_label(name, 18) for name in classes]
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
        axes.set_yticks(range(len(names)), names)
        for row, column in zip(*matrix.nonzero(), strict=True):
            color = "white" if fractions[row, column] > 0.55 else OBSERVED_COLOR
            axes.text(column, row, f"{matrix[row, column]}", ha="center", va="center", color=color)
    return figure


def _truncate_label(name: object, max_length: int) -> str:
    text = "".join(character if character.isprintable() else " " for character in str(name))
    return text if len(text) <= max_length else text[: max_length - 1] + "…"
