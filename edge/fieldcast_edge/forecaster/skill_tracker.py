"""Live skill tracking: scoring against persistence, band calibration, and fallback.

Time is measured in forecast origins, never by a clock, so a backtest reproduces the gateway's
state. Only a sample of the forecasts is scored, because consecutive forecasts mostly overlap.
"""

from math import exp
from typing import NamedTuple, Self
from zlib import crc32

import msgspec
import numpy as np
from msgspec import Struct

from fieldcast_edge.core.hourly import WINDOW_HOURS, Hourly, Windows
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.tasks import IRRADIANCE, MOISTURE
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.forecaster.metrics import compute_pinball_loss, get_observed_values
from fieldcast_edge.forecaster.persistence import predict_persistence

TRACKER_VERSION = 1
SAMPLE_INTERVAL_HOURS = 13  # coprime with 24, so every time of day is sampled
MIN_SCORED_FORECASTS = 13  # one week of samples; with fewer, forecasts are not adjusted
DECAY_FACTOR = 0.96  # per sample, so the sums cover about the last two weeks

TARGET_MISS_RATE = 0.1  # on each side of the p10-p90 band
CALIBRATION_GAIN = 0.15  # change of the log scale factor per unit of excess miss rate
DEADBAND = 0.3  # accumulated excess up to this size is attributed to chance and ignored
MAX_LOG_BAND_SCALE = 2.0

# Fallback starts when both thresholds are exceeded, so that a single storm cannot trigger it.
FALLBACK_LOSS_RATIO = 1.3  # model loss divided by persistence loss
FALLBACK_LOSS_FRACTION = 0.7  # fraction of forecasts with a higher loss than persistence
RECOVERY_LOSS_RATIO = 1.0

_MAX_INFILTRATION_HOURS = 12  # time that rain may take to reach the probe
_MIN_IRRIGATION_RISE = 0.015  # hourly moisture rise that implies irrigation if there was no rain


class ScoringConfig(Struct, frozen=True, kw_only=True):
    """Task-specific scoring parameters.

    Attributes:
        hours: The forecast hours that are scored.
        loss_tolerance: Pinball loss differences below this are negligible.
        max_value: Upper limit of calibrated bands.
    """

    hours: slice
    loss_tolerance: float
    max_value: float


SCORING_CONFIGS = {
    MOISTURE.name: ScoringConfig(hours=slice(2, None, 6), loss_tolerance=0.001, max_value=1.0),
    IRRADIANCE.name: ScoringConfig(hours=slice(None), loss_tolerance=3.0, max_value=1400.0),
}


class Skill(Struct, frozen=True, gc=False):
    """Exponentially weighted scores of recent forecasts.

    `forecasts` is the number scored. `ratio` is the model's pinball loss divided by that of
    persistence: below 1 the model is better. `coverage` is the fraction of observations within
    p10 to p90. `mae` and `baseline_mae` are the mean absolute errors of the model and of
    persistence, in the forecast's unit. `lower` and `upper` are the scale factors applied to the
    two sides of the band. `fallback` is true while persistence is published.
    """

    forecasts: int
    ratio: float
    coverage: float
    mae: float
    baseline_mae: float
    lower: float
    upper: float
    fallback: bool


class _Scores(NamedTuple):
    """One forecast's scores, or their exponentially weighted sums. Stored by field order."""

    weight: float
    loss: float
    baseline_loss: float
    worse_than_baseline: float
    coverage: float
    mae: float
    baseline_mae: float


class SkillTracker(Struct, array_like=True, gc=False):
    """Skill state of one station and task. Construct it with `create` or `deserialize`.

    It is stored by field order.

    Attributes:
        phase: Offset in hours of this station's sampling intervals.
        slot: Index of the sampling interval that contains the last sampled forecast.
        pending_forecasts: Packed (origin, bands) of sampled forecasts that are not yet scored.
        weighted_sums: `_Scores`, packed as little-endian float32.
        lower_miss_excess: Accumulated excess rate of observations below p10.
        upper_miss_excess: Accumulated excess rate of observations above p90.
    """

    version: int
    task: str
    phase: int
    model_id: str = ""
    slot: int = 0
    pending_forecasts: bytes = b""
    scored_count: int = 0
    weighted_sums: bytes = bytes(4 * len(_Scores._fields))
    lower_miss_excess: float = 0.0
    upper_miss_excess: float = 0.0
    is_fallback_active: bool = False

    @classmethod
    def create(cls, station: str, task: str) -> Self:
        """Create a tracker without scores."""
        # The phase spreads the scoring work of thousands of stations over the sampling interval.
        phase = crc32(station.encode()) % SAMPLE_INTERVAL_HOURS
        return cls(version=TRACKER_VERSION, task=task, phase=phase)

    @classmethod
    def deserialize(cls, station: str, task: str, stored: bytes | None) -> Self:
        """Decode the result of `serialize`.

        Missing or invalid data gives a new tracker, which rebuilds its scores within two weeks.
        """
        try:
            tracker = msgspec.msgpack.decode(stored or b"", type=cls)
        except msgspec.DecodeError:
            return cls.create(station, task)
        return tracker if tracker.version == TRACKER_VERSION else cls.create(station, task)

    def serialize(self) -> bytes:
        """Encode the tracker as MessagePack."""
        return msgspec.msgpack.encode(self)

    def record_forecast(
        self, windows: Windows, row: int, bands: Floats, model_id: str, sensor_ok: bool = True
    ) -> bool:
        """Sample a forecast if one is due, and score the pending ones whose horizon has passed.

        Args:
            row: The forecast's batch index in `windows`.
            bands: Shape (3, horizon): the model's output, before any adjustment.
            model_id: A change of model resets all scores.
            sensor_ok: False if the sensor has a fault. Pending forecasts are then discarded.

        Returns:
            True if the tracker changed, which is normally once per SAMPLE_INTERVAL_HOURS.
        """
        origin = int(windows.origin[row])
        slot = (origin + self.phase) // SAMPLE_INTERVAL_HOURS
        if model_id != self.model_id:
            self._reset_scores(model_id, slot)
            return True
        if not sensor_ok:
            had_pending, self.pending_forecasts = bool(self.pending_forecasts), b""
            return had_pending
        if slot == self.slot:
            return False
        self.slot = slot
        horizon, sampled_bands = bands.shape[1], bands[:, SCORING_CONFIGS[self.task].hours]
        dtype = np.dtype([("origin", "<i4"), ("bands", "<f4", sampled_bands.shape)])
        pending = np.frombuffer(self.pending_forecasts, dtype)
        ages = origin - pending["origin"]
        history = windows.get_history(row)
        for entry in pending[(ages >= horizon) & (ages < WINDOW_HOURS // 2)]:
            self._score_forecast(history, int(entry["origin"]), entry["bands"], horizon)
        remaining = pending[(ages > 0) & (ages < horizon)]
        new_entry = np.array([(origin, sampled_bands)], dtype)
        self.pending_forecasts = remaining.tobytes() + new_entry.tobytes()
        return True

    def adjust_bands(self, windows: Windows, row: int, bands: Floats) -> tuple[Floats, str | None]:
        """Return the calibrated bands and None, or in fallback, persistence and the reason."""
        if self.is_fallback_active:
            window = windows.get_history(row).windows(windows.origin[row : row + 1])
            baseline = predict_persistence(window, self.task, bands.shape[1])[0]
            if np.isfinite(baseline).all():
                return baseline, (
                    f"the model's recent loss at this station is {self._compute_loss_ratio():.1f} "
                    "times that of persistence, so this is the persistence forecast; retrain the "
                    "model or roll it back"
                )
        return self._calibrate_bands(bands), None

    def get_skill(self) -> Skill | None:
        """Return the current scores, or None if no forecast has been scored."""
        if not self.scored_count:
            return None
        sums = self._unpack_sums()
        lower_scale, upper_scale = self._compute_band_scales()
        return Skill(
            forecasts=self.scored_count,
            ratio=round(self._compute_loss_ratio(), 2),
            coverage=round(sums.coverage / sums.weight, 2),
            mae=round(sums.mae / sums.weight, 4),
            baseline_mae=round(sums.baseline_mae / sums.weight, 4),
            lower=round(lower_scale, 2),
            upper=round(upper_scale, 2),
            fallback=self.is_fallback_active,
        )

    def _reset_scores(self, model_id: str, slot: int) -> None:
        initial = SkillTracker(
            version=TRACKER_VERSION, task=self.task, phase=self.phase, model_id=model_id, slot=slot
        )
        for field_name in self.__struct_fields__:
            setattr(self, field_name, getattr(initial, field_name))

    def _unpack_sums(self) -> _Scores:
        return _Scores(*np.frombuffer(self.weighted_sums, "<f4").tolist())

    def _compute_loss_ratio(self) -> float:
        sums = self._unpack_sums()
        min_baseline_loss = sums.weight * SCORING_CONFIGS[self.task].loss_tolerance / 100
        return sums.loss / max(sums.baseline_loss, min_baseline_loss)

    def _compute_band_scales(self) -> tuple[float, float]:
        if self.scored_count < MIN_SCORED_FORECASTS:
            return 1.0, 1.0
        lower, upper = self.lower_miss_excess, self.upper_miss_excess
        return exp(lower - _clamp_magnitude(lower, DEADBAND)), exp(
            upper - _clamp_magnitude(upper, DEADBAND)
        )

    def _calibrate_bands(self, bands: Floats) -> Floats:
        lower_scale, upper_scale = self._compute_band_scales()
        if lower_scale == upper_scale == 1.0:
            return bands
        scales = np.array([[lower_scale], [1], [upper_scale]], np.float32)
        scaled_bands = bands[1] + (bands - bands[1]) * scales
        return np.asarray(scaled_bands.clip(0, SCORING_CONFIGS[self.task].max_value), np.float32)

    def _score_forecast(
        self, history: Hourly, origin: int, raw_bands: Floats, horizon: int
    ) -> None:
        hours, origins = SCORING_CONFIGS[self.task].hours, np.array([origin])
        observed = get_observed_values(history, self.task, origins, horizon)[0]
        if self.task == MOISTURE.name:
            observed[find_unreported_irrigation(history, origin, horizon) :] = np.nan
        observed = observed[hours]
        baseline = predict_persistence(history.windows(origins), self.task, horizon)[0, :, hours]
        is_valid = np.isfinite(observed + baseline[1] + raw_bands.sum(axis=0))
        if is_valid.any():
            bands = self._calibrate_bands(raw_bands[:, is_valid])
            self._accumulate_scores(bands, baseline[:, is_valid], observed[is_valid])
            self._update_fallback()

    def _accumulate_scores(self, bands: Floats, baseline: Floats, observed: Floats) -> None:
        loss = float(compute_pinball_loss(bands, observed).mean())
        baseline_loss = float(compute_pinball_loss(baseline, observed).mean())
        lower_miss_rate = float((observed < bands[0]).mean())
        upper_miss_rate = float((observed > bands[2]).mean())
        mae, baseline_mae = np.abs([bands[1] - observed, baseline[1] - observed]).mean(axis=1)
        scores = _Scores(
            weight=1.0,
            loss=loss,
            baseline_loss=baseline_loss,
            worse_than_baseline=loss > baseline_loss,
            coverage=1 - lower_miss_rate - upper_miss_rate,
            mae=mae,
            baseline_mae=baseline_mae,
        )
        sums = DECAY_FACTOR * np.array(self._unpack_sums()) + scores
        self.weighted_sums = sums.astype("<f4").tobytes()
        self.scored_count += 1
        self.lower_miss_excess = _update_miss_excess(self.lower_miss_excess, lower_miss_rate)
        self.upper_miss_excess = _update_miss_excess(self.upper_miss_excess, upper_miss_rate)

    def _update_fallback(self) -> None:
        sums = self._unpack_sums()
        tolerance = sums.weight * SCORING_CONFIGS[self.task].loss_tolerance
        if self.is_fallback_active:
            self.is_fallback_active = (
                sums.loss > RECOVERY_LOSS_RATIO * sums.baseline_loss + tolerance / 2
                and sums.worse_than_baseline > sums.weight / 2
            )
        elif self.scored_count >= MIN_SCORED_FORECASTS:
            self.is_fallback_active = (
                sums.loss > FALLBACK_LOSS_RATIO * sums.baseline_loss + tolerance
                and sums.worse_than_baseline > FALLBACK_LOSS_FRACTION * sums.weight
            )


def _clamp_magnitude(value: float, limit: float) -> float:
    return max(-limit, min(value, limit))


def _update_miss_excess(excess: float, miss_rate: float) -> float:
    excess += CALIBRATION_GAIN * (miss_rate - TARGET_MISS_RATE)
    return _clamp_magnitude(excess, MAX_LOG_BAND_SCALE + DEADBAND)


def find_unreported_irrigation(history: Hourly, origin: int, horizon: int) -> int:
    """Return the index of the first forecast hour with inferred irrigation, or `horizon`.

    Most valves send no reports, so a moisture rise counts as irrigation if the gauge shows no rain.
    """
    values = history.get_range(origin - _MAX_INFILTRATION_HOURS, origin + horizon + 1)
    kernel = np.ones(_MAX_INFILTRATION_HOURS + 1)
    recent_rain = np.convolve(values[Quantity.RAIN], kernel, "valid")[1:]
    moisture = values[Quantity.SOIL_MOISTURE, _MAX_INFILTRATION_HOURS:]
    is_irrigated = (np.diff(moisture) > _MIN_IRRIGATION_RISE) & (recent_rain == 0)
    return int(is_irrigated.argmax()) if is_irrigated.any() else horizon
