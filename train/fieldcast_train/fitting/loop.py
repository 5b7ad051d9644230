"""The training loop that every task uses: schedules, early stopping and progress."""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any, Literal

import keras
import numpy as np
from keras import ops
from msgspec import Struct
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from sklearn.utils.class_weight import compute_sample_weight

from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.runtime.manifest import QUANTILES
from fieldcast_export.network import Tensor
from fieldcast_export.run_directory import LearningCurves
from fieldcast_train.fitting.adabelief import AdaBelief
from fieldcast_train.fitting.compiled_steps import ArrayTree, CompiledSteps

_OPTIMIZERS = {
    "adam": keras.optimizers.Adam,
    "adamw": keras.optimizers.Adam,  # Keras's Adam applies `weight_decay` decoupled, as AdamW does
    "adabelief": AdaBelief,
}
_WARM_UP_FRACTION = 0.15  # of the steps of a one-cycle schedule


class Examples(Struct, frozen=True):
    """Arrays with one row per example.

    Attributes:
        inputs: An array, or a list of arrays for a model with several inputs.
        targets: An array, or a dict of arrays keyed by output name.
        weights: (rows,) sample weights, a dict of them keyed by output name, or None.
    """

    inputs: Any
    targets: Any
    weights: Any = None

    def __len__(self) -> int:
        return len(keras.tree.flatten(self.inputs)[0])

    def to_array_tree(self) -> ArrayTree:
        """Return the arrays as a nest that a `tf.function` accepts."""
        arrays = {"inputs": self.inputs, "targets": self.targets}
        return arrays if self.weights is None else arrays | {"weights": self.weights}


class ExampleGenerator(Struct, frozen=True):
    """A source of newly sampled examples, such as random windows or flipped images.

    Each draw is shuffled and divided into batches. Few large draws are faster than many small ones.
    """

    draw: Callable[[np.random.Generator], Examples]
    draws_per_epoch: int = 1


class FitConfig(Struct, frozen=True, kw_only=True):
    """The optimizer, learning-rate schedule and stopping rule of one fit.

    Attributes:
        epochs: The maximum number of epochs.
        clip_norm: The maximum global gradient norm, or None for no clipping.
        schedule: "plateau" halves the rate after every `patience` / 3 epochs without improvement.
        patience: Stop after this many epochs without a lower validation loss.
        jit: Compile with XLA. This costs a second or two, and speeds up dense networks only.
    """

    epochs: int = 100
    batch_size: int = 32
    learning_rate: float = 1e-3
    optimizer: Literal["adam", "adamw", "adabelief"] = "adam"
    weight_decay: float = 0.0
    clip_norm: float | None = None
    schedule: Literal["constant", "cosine", "one_cycle", "plateau"] = "constant"
    patience: int = 10
    seed: int = 0
    jit: bool = False


def set_random_seed(seed: int) -> None:
    """Make initial weights and dropout reproducible. Call this before building a network."""
    keras.utils.set_random_seed(seed)


def fit_model(
    model: keras.Model,
    loss: Any,
    training: Examples | ExampleGenerator,
    validation: Examples | None,
    config: FitConfig,
    *,
    loss_weights: Any = None,
    label: str | None = "Training",
) -> LearningCurves:
    """Fit `model` in place, and restore the weights that had the lowest validation loss.

    The initial weights count as epoch 0, so a fit never ends worse on validation than it began.

    Args:
        model: Returns one tensor, or a dict of tensors keyed by output name.
        loss: A Keras loss, its name, or a function that returns the loss of each example; or a
            dict of those keyed by output name.
        validation: If None, all epochs run, the final weights are kept, and both curves hold the
            training loss.
        loss_weights: A number, or a dict keyed by output name.
        label: The title of the progress bar on stderr. None hides the bar.

    Raises:
        FieldcastError: `validation` is empty, or the loss became NaN or infinite before any epoch
            improved on the initial weights.
    """
    if validation is not None and not len(validation):
        raise FieldcastError("There is too little data to hold out a validation set.")
    start_time = time.monotonic()
    optimizer = _OPTIMIZERS[config.optimizer](
        learning_rate=config.learning_rate,
        weight_decay=config.weight_decay or None,
        global_clipnorm=config.clip_norm,
    )
    steps = CompiledSteps(model, optimizer, loss=loss, loss_weights=loss_weights, jit=config.jit)

    def compute_validation_loss(default: float) -> float:
        if validation is None:
            return default
        return steps.evaluate(validation.to_array_tree(), len(validation))

    rng = np.random.default_rng(config.seed)
    initial_loss = compute_validation_loss(default=0.0)
    best_loss, best_epoch, best_weights = initial_loss, 0, model.get_weights()
    training_losses: list[float] = []
    validation_losses: list[float] = []
    mean_rates: list[float] = []
    peak_rate, plateau_epochs = config.learning_rate, max(config.patience // 3, 1)
    with _create_progress_bar(label) as progress:
        bar = progress.add_task(label or "", total=config.epochs, state="")
        for epoch in range(1, config.epochs + 1):
            draw_losses = []
            for examples, batch_rows, offsets in _draw_epoch(training, config.batch_size, rng):
                elapsed_epochs = epoch - 1 + offsets
                factors = _compute_rate_factors(config.schedule, elapsed_epochs / config.epochs)
                rates = peak_rate * factors
                draw_losses.append(steps.train(examples.to_array_tree(), batch_rows, rates))
                progress.update(bar, completed=elapsed_epochs[-1])
            training_loss = float(np.mean(draw_losses))
            validation_loss = compute_validation_loss(default=training_loss)
            if not math.isfinite(training_loss + validation_loss):
                if best_epoch:
                    break
                raise FieldcastError(
                    "The training loss is not a number. Check the data for outliers with "
                    "`fieldcast inspect`."
                )
            training_losses.append(training_loss)
            validation_losses.append(validation_loss)
            mean_rates.append(float(rates.mean()))
            if validation_loss < best_loss or validation is None:
                best_loss, best_epoch, best_weights = validation_loss, epoch, model.get_weights()
            progress.update(bar, state=f"epoch {epoch}, loss {best_loss:.4g}")
            stalled_epochs = epoch - best_epoch
            if stalled_epochs >= config.patience:
                break
            is_on_plateau = stalled_epochs > 0 and stalled_epochs % plateau_epochs == 0
            if config.schedule == "plateau" and is_on_plateau:
                peak_rate /= 2
        progress.update(bar, completed=config.epochs)
    model.set_weights(best_weights)
    return LearningCurves(
        training=tuple(training_losses),
        validation=tuple(validation_losses),
        learning_rate=tuple(mean_rates),
        best_epoch=best_epoch,
        initial_validation_loss=initial_loss,
        seconds=time.monotonic() - start_time,
    )


def compute_class_weights(labels: NDArray[Any]) -> NDArray[np.float32]:
    """Return sample weights with a mean of 1 that give every class the same total weight."""
    return np.asarray(compute_sample_weight("balanced", labels), np.float32)


def compute_pinball_loss(observed: Tensor, bands: Tensor) -> Tensor:
    """Return the (batch,) mean pinball loss, as a differentiable Keras loss.

    Args:
        observed: (batch, horizon). A NaN contributes zero loss, and still counts in the mean.
        bands: (batch, 3, horizon) p10, p50 and p90.
    """
    is_observed = ops.logical_not(ops.isnan(observed))[:, None]
    errors = ops.where(is_observed, observed[:, None], 0.0) - bands
    errors = errors * ops.cast(is_observed, "float32")
    levels = np.array(QUANTILES, np.float32)[:, None]
    return ops.mean(ops.maximum(errors * levels, errors * (levels - 1)), axis=(1, 2))


def _draw_epoch(
    source: Examples | ExampleGenerator, batch_size: int, rng: np.random.Generator
) -> Iterator[tuple[Examples, NDArray[np.int64], NDArray[np.float64]]]:
    """Yield each draw's examples, row indices by batch, and batch offsets in the epoch (0 to 1)."""
    generator = (
        source if isinstance(source, ExampleGenerator) else ExampleGenerator(lambda _: source)
    )
    for draw_index in range(generator.draws_per_epoch):
        examples = generator.draw(rng)
        rows_per_batch = min(batch_size, len(examples))
        batch_count = math.ceil(len(examples) / rows_per_batch)
        # The last batch is padded with rows of the first, so that only one shape is compiled.
        batch_rows = np.resize(rng.permutation(len(examples)), (batch_count, rows_per_batch))
        offsets = draw_index + (np.arange(batch_count) + 0.5) / batch_count
        yield examples, batch_rows, offsets / generator.draws_per_epoch


def _compute_rate_factors(schedule: str, progress: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the fraction of the peak learning rate at each `progress` (0 to 1) through a fit."""
    if schedule == "cosine":
        return np.asarray((1 + np.cos(np.pi * progress)) / 2)
    if schedule == "one_cycle":
        decay_progress = (progress - _WARM_UP_FRACTION) / (1 - _WARM_UP_FRACTION)
        decay = _compute_rate_factors("cosine", decay_progress)
        return np.where(progress < _WARM_UP_FRACTION, progress / _WARM_UP_FRACTION, decay)
    return np.ones_like(progress)


def _create_progress_bar(label: str | None) -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(20),
        TextColumn("{task.fields[state]}"),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        disable=label is None,
        refresh_per_second=2,
    )
