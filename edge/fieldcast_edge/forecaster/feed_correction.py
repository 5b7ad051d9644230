"""Correction of forecasts with a weather feed, learned from each station's own observations.

A quantile regression starts from shipped coefficients, and is updated whenever the outcome of a
sampled forecast is observed. Time is measured in forecast origins, never by a clock, so a backtest
reproduces the gateway's state. docs/weather.md describes the method.
"""

from functools import cache
from pathlib import Path
from typing import Self

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from fieldcast_edge.core.hourly import WINDOW_HOURS, Hourly, Windows
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.tasks import IRRADIANCE, MOISTURE
from fieldcast_edge.core.util.arrays import Doubles, Floats
from fieldcast_edge.forecaster import feed_features
from fieldcast_edge.forecaster.feed_features import (
    FeedSeries,
    RainScenarioPredictor,
    RegressionInputs,
)
from fieldcast_edge.forecaster.metrics import compute_pinball_loss, get_observed_values
from fieldcast_edge.forecaster.model import Forecaster
from fieldcast_edge.forecaster.quantile_regression import QuantileRegression
from fieldcast_edge.forecaster.skill_tracker import find_unreported_irrigation

RAIN_TASK = "rain"  # the cumulative rain after the origin, which irrigation advice uses
COEFFICIENTS_PATH = Path(__file__).with_name("feed_coefficients.json")
CORRECTOR_VERSION = 1  # increase it when the features change
SAMPLE_INTERVAL_HOURS = 7  # coprime with 24, so every time of day is sampled

# The published bands are the uncorrected ones, moved this fraction of the way to the regression's.
# Unless the regression has a clear gain, the fraction with the lowest recent loss is used, so that
# a bad feed does no lasting harm.
_BLEND_FRACTIONS = np.array([1.0, 0.75, 0.5, 0.25, 0.0])
_CLEAR_GAIN_RATIO = 0.9
_MIN_GAIN_RATIO = 0.97  # a smaller gain is attributed to chance
_MAX_RAIN_FACTOR = 1.5  # of the feed's own amount
_MIN_RAIN_MM = 0.2  # one tip of a gauge
_MAX_FEATURE = 1000.0  # well within float16


class CorrectionConfig(Struct, frozen=True, kw_only=True):
    """Task-specific learning parameters.

    Attributes:
        sampled_leads: The lead hours whose outcomes are learned from.
        ridge: The strength of the shipped coefficients, in units of about one observation.
        memory_days: The time constant with which the regression forgets observations.
        blend_memory_days: The same for the losses that select the blend fraction.
        nonnegative_count: The number of trailing features that rise with the forecast rain. Their
            coefficients stay at or above 0, so more rain never gives a lower forecast.
    """

    sampled_leads: slice
    ridge: float
    memory_days: float
    blend_memory_days: float
    nonnegative_count: int
    max_value: float


CORRECTION_CONFIGS = {
    IRRADIANCE.name: CorrectionConfig(
        sampled_leads=slice(None),
        ridge=30,
        memory_days=60,
        blend_memory_days=10,
        nonnegative_count=0,
        max_value=1400.0,
    ),
    MOISTURE.name: CorrectionConfig(
        sampled_leads=slice(2, None, 6),
        ridge=300,
        memory_days=240,
        blend_memory_days=60,
        nonnegative_count=10,
        max_value=1.0,
    ),
    RAIN_TASK: CorrectionConfig(
        sampled_leads=slice(5, None, 12),
        ridge=30,
        memory_days=240,
        blend_memory_days=60,
        nonnegative_count=7,
        max_value=np.inf,
    ),
}


class FeedCorrector(Struct, array_like=True, gc=False):
    """The correction of one station and task. Construct it with `create` or `deserialize`.

    It is stored by field order. Its size is bounded, at about 10 kB for irradiance.

    Attributes:
        slot: Index of the sampling interval that contains the last sampled forecast.
        update_count: The number of updates of the regression.
        mean_scale: The exponentially weighted mean of the observations' `RegressionInputs.scale`.
        blend_losses: The exponentially weighted loss of each of _BLEND_FRACTIONS.
        coefficients: Packed little-endian float32, as is `hessian`.
        pending_rows: Packed lead hours of sampled forecasts whose outcome is not yet observed.
    """

    version: int
    task: str
    coefficients: bytes
    hessian: bytes
    slot: int = 0
    update_count: int = 0
    mean_scale: float = 0.0
    blend_losses: tuple[float, ...] = (0.0,) * len(_BLEND_FRACTIONS)
    pending_rows: bytes = b""

    @classmethod
    def create(cls, task: str) -> Self:
        """Create a corrector with the shipped coefficients of a forecast task or of RAIN_TASK."""
        prior = load_shipped_coefficients()[task]
        return cls(
            version=CORRECTOR_VERSION,
            task=task,
            coefficients=prior.astype("<f4").tobytes(),
            hessian=bytes(4 * prior.shape[1] ** 2),
        )

    @classmethod
    def deserialize(cls, task: str, stored: bytes | None) -> Self:
        """Decode the result of `serialize`. Missing or invalid data gives a new corrector."""
        try:
            corrector = msgspec.msgpack.decode(stored or b"", type=cls)
        except msgspec.DecodeError:
            return cls.create(task)
        return corrector if corrector.version == CORRECTOR_VERSION else cls.create(task)

    def serialize(self) -> bytes:
        """Encode the corrector as MessagePack."""
        return msgspec.msgpack.encode(self)

    @property
    def blend_fraction(self) -> float:
        """The weight of the feed, from 1 for the regression alone to 0 for no correction."""
        losses = self.blend_losses
        if losses[0] <= _CLEAR_GAIN_RATIO * losses[-1]:
            return 1.0
        if min(losses) > _MIN_GAIN_RATIO * losses[-1]:
            return 0.0
        return float(_BLEND_FRACTIONS[losses.index(min(losses))])

    def is_sample_due(self, origin: int) -> bool:
        """Return whether recording a forecast from the hour number `origin` changes the state."""
        return origin // SAMPLE_INTERVAL_HOURS != self.slot

    def correct_bands(
        self,
        windows: Windows,
        row: int,
        bands: Floats,
        feed: FeedSeries,
        predict_rain_scenarios: RainScenarioPredictor,
        *,
        sensor_ok: bool = True,
        record: bool = True,
    ) -> Floats:
        """Return the corrected moisture or irradiance bands, and learn if a sample is due.

        Args:
            row: The forecast's batch index in `windows`.
            bands: Shape (3, horizon): the model's output without the feed. It is not modified.
            sensor_ok: False if the sensor has a fault. Pending samples are then discarded.
            record: False leaves the corrector unchanged.
        """
        origin = int(windows.origin[row])
        if self.task == IRRADIANCE.name:
            coordinates = float(windows.latitude[row]), float(windows.longitude[row])
            inputs = feed_features.compute_irradiance_inputs(bands, feed, origin, *coordinates)
        else:
            inputs = feed_features.compute_moisture_inputs(bands, feed, predict_rain_scenarios)
        if inputs is None or not np.isfinite(inputs.features.sum() + inputs.offset.sum()):
            return bands
        if record and not sensor_ok:
            self.pending_rows = b""
        elif record and self.is_sample_due(origin):
            self._record_sample(windows.get_history(row), inputs, bands)
        return self._predict_bands(inputs, bands).astype(np.float32)

    def predict_rain(self, feed: FeedSeries) -> Doubles | None:
        """Return p10, p50 and p90 of the cumulative rain in mm, or None if the feed has no rain."""
        inputs = feed_features.compute_rain_inputs(feed)
        if inputs is None:
            return None
        quantiles = self._predict_bands(inputs, np.zeros((3, len(feed.rain))))
        # Advice withholds water for p10 and p50, so a gauge that is stuck on must not inflate them.
        max_mm = _MAX_RAIN_FACTOR * np.cumsum(np.nan_to_num(feed.rain))
        quantiles[:2] = np.minimum(quantiles[:2], max_mm)
        return np.where(quantiles < _MIN_RAIN_MM, 0.0, quantiles)

    def record_rain(self, history: Hourly, feed: FeedSeries) -> None:
        """Learn from the gauge in `history`, which ends at the origin, if a sample is due."""
        if self.is_sample_due(history.end - 1) and (
            inputs := feed_features.compute_rain_inputs(feed)
        ):
            self._record_sample(history, inputs, np.zeros((3, len(feed.rain))))

    def _unpack_regression(self) -> QuantileRegression:
        coefficients = np.frombuffer(self.coefficients, "<f4").reshape(3, -1).astype(float)
        hessian = np.frombuffer(self.hessian, "<f4").reshape(coefficients.shape[1], -1)
        return QuantileRegression(coefficients=coefficients, hessian=hessian)

    def _predict_unblended(self, inputs: RegressionInputs) -> Doubles:
        bands = inputs.offset + inputs.scale * self._unpack_regression().predict(inputs.features)
        return np.asarray(bands.clip(0, CORRECTION_CONFIGS[self.task].max_value))

    def _predict_bands(self, inputs: RegressionInputs, bands: NDArray[np.floating]) -> Doubles:
        fractions = self.blend_fraction * inputs.is_corrected
        return np.asarray((1 - fractions) * bands + fractions * self._predict_unblended(inputs))

    def _record_sample(
        self, history: Hourly, inputs: RegressionInputs, bands: NDArray[np.floating]
    ) -> None:
        """Learn from the pending rows that have elapsed, and add the rows of this forecast."""
        origin, dtype = history.end - 1, _make_row_dtype(inputs.features.shape[1])
        self.slot = origin // SAMPLE_INTERVAL_HOURS
        pending = np.frombuffer(self.pending_rows, dtype)
        ages = origin - pending["origin"]
        pending = pending[(ages > 0) & (ages < WINDOW_HOURS // 2)]
        # The origin hour may still be open, so its outcome is not final.
        is_elapsed = pending["origin"] + 1 + pending["lead"] < origin
        if is_elapsed.any():
            self._learn_from_rows(pending[is_elapsed], history)

        leads = np.arange(len(inputs.scale))[CORRECTION_CONFIGS[self.task].sampled_leads]
        leads = leads[inputs.is_learnable[leads]]
        rows = np.empty(len(leads), dtype)
        rows["origin"], rows["lead"] = origin, leads
        rows["offset"], rows["scale"] = inputs.offset[leads], inputs.scale[leads]
        rows["features"] = inputs.features[leads].clip(-_MAX_FEATURE, _MAX_FEATURE)
        for name, values in (("before", bands), ("after", self._predict_unblended(inputs))):
            scaled = ((values - inputs.offset) / inputs.scale).T[leads]
            rows[name] = scaled.clip(-_MAX_FEATURE, _MAX_FEATURE)
        self.pending_rows = pending[~is_elapsed].tobytes() + rows.tobytes()

    def _learn_from_rows(self, rows: NDArray[np.void], history: Hourly) -> None:
        origins, origin_indices = np.unique(rows["origin"].astype(np.int64), return_inverse=True)
        outcomes = get_outcomes(history, self.task, origins, int(rows["lead"].max()) + 1)
        targets = (outcomes[origin_indices, rows["lead"]] - rows["offset"]) / rows["scale"]
        rows, targets = rows[np.isfinite(targets)], targets[np.isfinite(targets)].astype(float)
        if not len(rows):
            return
        config, scales = CORRECTION_CONFIGS[self.task], rows["scale"].astype(float)
        self.update_count += 1
        self.mean_scale += (float(scales.mean()) - self.mean_scale) / min(self.update_count, 100)

        fractions = _BLEND_FRACTIONS[:, None, None]
        blends = (1 - fractions) * rows["before"].T + fractions * rows["after"].T
        losses = compute_pinball_loss(blends, targets) @ scales
        losses += _compute_decay(config.blend_memory_days) * np.array(self.blend_losses)
        self.blend_losses = tuple(losses.tolist())

        regression = self._unpack_regression()
        regression.update(
            rows["features"].astype(float),
            targets,
            scales / self.mean_scale,
            prior=load_shipped_coefficients()[self.task],
            ridge=config.ridge,
            decay=_compute_decay(config.memory_days),
            nonnegative_count=config.nonnegative_count,
        )
        self.coefficients = regression.coefficients.astype("<f4").tobytes()
        self.hessian = regression.hessian.astype("<f4").tobytes()


def predict_rain_scenarios(
    forecaster: Forecaster, windows: Windows, row: int, rain: Floats
) -> Floats:
    """Return the moisture bands of one window for each row of `rain`: shape (n, 3, horizon)."""
    rows = np.full(len(rain), row)
    scenario_windows = replace(
        windows,
        values=windows.values[rows],
        origin=windows.origin[rows],
        latitude=windows.latitude[rows],
        longitude=windows.longitude[rows],
        is_index=windows.is_index[rows],
        rain=rain,
        irrigation=None,
    )
    return forecaster.predict(scenario_windows)


def get_outcomes(history: Hourly, task: str, origins: NDArray[np.int64], horizon: int) -> Floats:
    """Return the regression's targets, shape (len(origins), horizon). NaN is not learned from."""
    if task == RAIN_TASK:
        return np.cumsum(history.get_future_values(Quantity.RAIN, origins, horizon), axis=1)
    outcomes = get_observed_values(history, task, origins, horizon)
    if task == MOISTURE.name:
        for series, origin in zip(outcomes, origins.tolist(), strict=True):
            series[find_unreported_irrigation(history, origin, horizon) :] = np.nan
    return outcomes


@cache
def load_shipped_coefficients() -> dict[str, Doubles]:
    """Return each task's initial coefficients, shape (3, features). Do not modify them."""
    lists = msgspec.json.decode(COEFFICIENTS_PATH.read_bytes(), type=dict[str, list[list[float]]])
    return {task: np.array(coefficients) for task, coefficients in lists.items()}


def _compute_decay(memory_days: float) -> float:
    return 1 - SAMPLE_INTERVAL_HOURS / (24 * memory_days)


@cache
def _make_row_dtype(feature_count: int) -> np.dtype[np.void]:
    """`before` and `after` are the quantiles without and with the regression, in its scale."""
    return np.dtype(
        [
            ("origin", "<i4"),
            ("lead", "u1"),
            ("offset", "<f4"),
            ("scale", "<f4"),
            ("features", "<f2", (feature_count,)),
            ("before", "<f2", (3,)),
            ("after", "<f2", (3,)),
        ]
    )
