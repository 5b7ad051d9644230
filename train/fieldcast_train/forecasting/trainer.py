"""Fit one forecaster network: its initial weights, fit settings and sampled examples."""

from pathlib import Path

import numpy as np
from keras_tuner import HyperParameters
from msgspec.structs import replace

from fieldcast_edge.core.tasks import IRRADIANCE, MOISTURE
from fieldcast_export.network import Network
from fieldcast_export.run_directory import LearningCurves
from fieldcast_train.fitting.loop import (
    ExampleGenerator,
    Examples,
    FitConfig,
    compute_pinball_loss,
    fit_model,
    set_random_seed,
)
from fieldcast_train.forecasting.data.examples import (
    collect_examples,
    generate_training_examples,
    make_validation_examples,
)
from fieldcast_train.forecasting.data.time_splits import (
    OriginSelection,
    count_origins,
    sample_training_origins,
    subsample_origins,
)
from fieldcast_train.forecasting.models.builder import DEFAULT_ARCHITECTURE, TRUNKS, ModelBuilder
from fieldcast_train.forecasting.starter_weights import STARTER_DIRECTORY, load_starter

_FROM_SCRATCH_CONFIG = FitConfig(
    epochs=30,
    batch_size=256,
    learning_rate=4e-3,
    optimizer="adamw",
    weight_decay=0.05,
    clip_norm=1.0,
    schedule="one_cycle",
    patience=10,
)
# A sequence network takes about 1 ms per window, so it gets fewer epochs.
_SEQUENCE_CONFIG = replace(_FROM_SCRATCH_CONFIG, epochs=6, batch_size=64, learning_rate=3e-3)
# A station's record has few storms, which higher learning rates would overfit.
_FINE_TUNING_CONFIGS = {
    task: replace(_FROM_SCRATCH_CONFIG, schedule="cosine", patience=5, learning_rate=rate)
    for task, rate in ((MOISTURE.name, 8e-4), (IRRADIANCE.name, 3e-4))
}
# The upper limit bounds time and memory, however long the history is.
_MIN_EPOCH_WINDOWS, _MAX_EPOCH_WINDOWS = 1024, 12_288
_SENSOR_DROPOUT_RATE = 0.4
_MAX_HELD_OUT_ORIGINS = 2000  # a quarter of this for a sequence network
# With this many held-out station-days, the refit moves halfway from the starter's weights.
_SHRINKAGE_DAYS = 7


class Trainer:
    """Fits networks for one builder and dataset.

    Attributes:
        starter: The initial weights for the default architecture. Others start at random.
        sample: One epoch of training examples, for fitting scalers and calibrating int8.
        scalers: The starter's, or else fitted on `sample`.
        config: The fit settings before hyperparameters are applied.
    """

    def __init__(
        self,
        builder: ModelBuilder,
        training: OriginSelection,
        *,
        epochs: int | None = None,
        seed: int = 0,
        starter_directory: Path = STARTER_DIRECTORY,
    ) -> None:
        self._builder, self._rng = builder, np.random.default_rng(seed)
        is_fine_tuned = builder.architecture == DEFAULT_ARCHITECTURE
        self.starter = load_starter(builder.task, starter_directory) if is_fine_tuned else None
        self.sample = self._sample_epoch(training, self._rng)
        if self.starter:
            self.scalers, config = self.starter.scalers, _FINE_TUNING_CONFIGS[builder.task]
        else:
            self.scalers = builder.fit_scalers(self.sample.inputs)
            config = _SEQUENCE_CONFIG if builder.uses_sequences else _FROM_SCRATCH_CONFIG
        self.config = replace(config, epochs=epochs or config.epochs, seed=seed)

    def initialize_network(self, hp: HyperParameters) -> tuple[Network, FitConfig]:
        """Return a network with its initial weights, and the fit settings for `hp`."""
        set_random_seed(self.config.seed)
        network = self._builder.build_network(self.scalers, hp)
        if self.starter:
            network.core.set_weights(self.starter.weights)
        return network, TRUNKS[self._builder.architecture].configure_fit(self.config, hp)

    def make_held_out_cases(self, selection: OriginSelection) -> list[Examples]:
        """Return unaugmented examples with future rain unknown and, for moisture, also known."""
        builder = self._builder
        max_count = _MAX_HELD_OUT_ORIGINS // (4 if builder.uses_sequences else 1)
        origins = subsample_origins(selection, max_count, self._rng)
        return [
            make_validation_examples(origins, builder.features, is_rain_known=is_rain_known)
            for is_rain_known in (False, True)[: len(builder.width_slices)]
        ]

    def fit(
        self,
        network: Network,
        config: FitConfig,
        selection: OriginSelection,
        validation: Examples | None,
        label: str,
    ) -> LearningCurves:
        """Fit `network` in place, on a new sample of `selection` in each epoch."""
        generator = ExampleGenerator(lambda rng: self._sample_epoch(selection, rng))
        model = network.build_full_model()
        return fit_model(model, compute_pinball_loss, generator, validation, config, label=label)

    def refit(
        self, hp: HyperParameters, selection: OriginSelection, *, best_epoch: int, day_count: int
    ) -> Network:
        """Return a new network, fitted without validation on all of `selection`.

        Args:
            best_epoch: From the fit with validation. If 0, the initial weights are returned.
            day_count: The number of held-out station-days that support `best_epoch`. With few, the
                weights are shrunk towards the starter's.
        """
        network, config = self.initialize_network(hp)
        if best_epoch:
            # The learning rate now decays to 0 within these epochs, so more are needed to get as
            # far as the early-stopped fit did.
            epochs = min(best_epoch * 3 // 2 + 1, config.epochs)
            self.fit(network, replace(config, epochs=epochs), selection, None, "Refitting")
        if self.starter:
            fraction = day_count / (day_count + _SHRINKAGE_DAYS)
            pairs = zip(self.starter.weights, network.core.get_weights(), strict=True)
            network.core.set_weights(
                [initial + fraction * (fitted - initial) for initial, fitted in pairs]
            )
        return network

    def _sample_epoch(self, selection: OriginSelection, rng: np.random.Generator) -> Examples:
        window_count = count_origins(selection) // (3 if self.starter else 1)
        window_count = min(max(window_count, _MIN_EPOCH_WINDOWS), _MAX_EPOCH_WINDOWS)
        origins = sample_training_origins(selection, window_count, rng)
        features = self._builder.features
        chunks = generate_training_examples(origins, features, rng, _SENSOR_DROPOUT_RATE)
        return collect_examples(chunks, count_origins(origins))
