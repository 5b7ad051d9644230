"""Score a forecaster on station histories, against persistence on the same hours."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import gcd

import numpy as np
from numpy.typing import NDArray

from fieldcast_edge.core.hourly import Hourly, Windows
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, Quantity
from fieldcast_edge.core.retention import convert_bands_to_tension, index_to_tension
from fieldcast_edge.core.tasks import FORECAST_TASKS, IRRADIANCE, MOISTURE, ForecastTask
from fieldcast_edge.core.times import HOURS_PER_DAY
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.forecaster.metrics import compute_pinball_loss, get_observed_values
from fieldcast_edge.forecaster.persistence import predict_persistence
from fieldcast_edge.runtime.manifest import Score, TrainingInfo
from fieldcast_train.forecasting.data.series import Origins
from fieldcast_train.forecasting.evaluation.training_period import find_training_hours
from fieldcast_train.report.comparison import LossComparison, compare_losses

type PredictBands = Callable[[Windows], Floats]
# Maps an index into the histories, and origins, to bands in the unit of the model's output.
type BandSource = Callable[[int, Origins], Floats]
type RowSelection = NDArray[np.intp] | NDArray[np.bool_] | slice

PERSISTENCE_LABEL = "persistence"
NO_FEED_LABEL = "the model without the feed"
MAX_SCORED_FORECASTS = 1500  # Adjacent forecasts overlap, so more would add little information.

_MAX_IMPORTANCE_FORECASTS = 400
_HOURS_PER_WEEK = 168
_CLIMATOLOGY_DAYS = 14


@dataclass(frozen=True, kw_only=True)
class MeanScores:
    """Means over the scored hours, for the model and for one baseline.

    Errors are in the target's unit. Coverage is the fraction of observations from p10 to p90.
    The field names are the columns that `evaluate` returns.
    """

    pinball: float
    mae: float
    coverage: float
    baseline_pinball: float
    baseline_mae: float
    baseline_coverage: float

    @classmethod
    def from_bands(cls, bands: Floats, baseline: Floats, observed: Floats) -> MeanScores:
        """Score (rows, 3, horizon) forecasts on the hours where `observed` is not NaN."""

        def compute_mean(values: Floats) -> float:
            return float(values[np.isfinite(observed)].mean(dtype=np.float64))

        return cls(
            pinball=compute_mean(compute_pinball_loss(bands, observed)),
            mae=compute_mean(np.abs(bands[:, 1] - observed)),
            coverage=compute_coverage(bands, observed),
            baseline_pinball=compute_mean(compute_pinball_loss(baseline, observed)),
            baseline_mae=compute_mean(np.abs(baseline[:, 1] - observed)),
            baseline_coverage=compute_coverage(baseline, observed),
        )

    @property
    def ratio(self) -> float:
        """The model's pinball loss divided by the baseline's. Lower is better."""
        return self.pinball / max(self.baseline_pinball, 1e-9)


@dataclass(frozen=True, kw_only=True)
class ForecastScores:
    """A sample of forecasts, with the observations that followed. Arrays have a row per forecast.

    Values are in the probe's unit, so kPa for a tension probe.

    Attributes:
        predict: Runs the model alone.
        source: The origin of `bands` if that is not `predict`, such as a replay with a feed.
        known_water: Whether the model was given the rain and irrigation after each origin.
        day_count: The number of UTC days with readings that the sample is drawn from.
        station_indices: Indices into `histories`, in ascending order.
        bands: (rows, 3, horizon), the model's forecasts.
        alternatives: By label, other forecasts from the same origins. The first is persistence.
        heuristic: (rows, horizon), a point baseline: the last day's drying rate extrapolated, or
            each hour's mean irradiance over two weeks.
        observed: (rows, horizon), NaN where an hour is not scored.
    """

    predict: PredictBands
    source: BandSource | None = None
    histories: Sequence[Hourly]
    task: ForecastTask
    known_water: bool
    day_count: int
    station_indices: NDArray[np.intp]
    origins: Origins
    bands: Floats
    alternatives: Mapping[str, Floats]
    heuristic: Floats
    observed: Floats

    @property
    def horizon(self) -> int:
        """The number of lead hours."""
        return int(self.observed.shape[1])

    @property
    def unit(self) -> str:
        """The target's unit, such as "m3/m3 or index" if the stations' probes differ."""
        units = {_get_probe_unit(self.histories[index], self.task) for index in self._indices}
        return " or ".join(sorted(units))

    @cached_property
    def overall(self) -> MeanScores:
        """The scores over all forecasts, with persistence as the baseline."""
        return self.score_rows(slice(None))

    @cached_property
    def _indices(self) -> list[int]:
        return sorted(set(self.station_indices.tolist()))

    def score_rows(self, rows: RowSelection, baseline: str = PERSISTENCE_LABEL) -> MeanScores:
        """Return the scores of the selected forecasts, and those of the alternative `baseline`."""
        baseline_bands = self.alternatives[baseline][rows]
        return MeanScores.from_bands(self.bands[rows], baseline_bands, self.observed[rows])

    def score_by_station(self, baseline: str = PERSISTENCE_LABEL) -> dict[str, MeanScores]:
        """Return the scores of each station that has a scored forecast, keyed by its name."""
        return {
            self.histories[index].station: self.score_rows(self.station_indices == index, baseline)
            for index in self._indices
        }

    def to_manifest_scores(self) -> tuple[Score, ...]:
        """Return the overall scores in the manifest's form, with pinball loss first."""
        by_label = {label: self.score_rows(slice(None), label) for label in self.alternatives}
        return tuple(
            Score(
                metric=metric,
                value=getattr(self.overall, metric),
                baselines={
                    label: getattr(means, f"baseline_{metric}") for label, means in by_label.items()
                },
            )
            for metric in ("pinball", "mae", "coverage")
        )

    def make_source(self, predict: PredictBands) -> BandSource:
        """Return a source that runs `predict` on the same inputs as the scored model."""
        return lambda station_index, origins: predict(self.make_windows(station_index, origins))

    def add_alternative(self, label: str, source: BandSource) -> ForecastScores:
        """Return a copy that also has the forecasts of `source`, under `label`."""
        return replace(self, alternatives={**self.alternatives, label: self._collect_bands(source)})

    def replace_source(self, source: BandSource) -> ForecastScores:
        """Return a copy that scores the forecasts of `source` in place of the model's own."""
        return replace(self, source=source, bands=self._collect_bands(source))

    def get_bands(self, station_index: int, origins: Origins) -> Floats:
        """Return the model's forecasts at any `origins` within a station's scored period."""
        bands = (self.source or self.make_source(self.predict))(station_index, origins)
        return _convert_bands(bands, self.histories[station_index], self.task)

    def overlaps_training(self, training: TrainingInfo) -> bool:
        """Return whether a model with this `training` may have seen any of the origins."""
        return any(
            np.isin(self.origins[self.station_indices == index], hours).any()
            for index in self._indices
            for hours in find_training_hours(training, self.histories[index])
        )

    def make_windows(self, station_index: int, origins: NDArray[np.int64]) -> Windows:
        """Return a station's input windows, with future water if the scored forecasts had it."""
        known_hours = self.horizon if self.known_water else 0
        return self.histories[station_index].windows(origins, known_hours)

    def sum_losses(self, bands: Floats) -> Floats:
        """Return the (rows,) pinball loss of `bands`, summed over each forecast's scored hours."""
        return np.asarray(np.nansum(compute_pinball_loss(bands, self.observed), axis=-1))

    def compare_with(self, label: str) -> LossComparison:
        """Compare the pinball loss with an alternative's, resampling whole weeks."""
        weeks = (self.origins - self.origins.min()) // _HOURS_PER_WEEK
        reference_losses = self.sum_losses(self.alternatives[label])
        return compare_losses(self.sum_losses(self.bands), reference_losses, weeks)

    def is_identical_to(self, label: str) -> bool:
        """Return whether an alternative's forecasts equal the model's, to float32 rounding."""
        return np.allclose(self.bands, self.alternatives[label], rtol=1e-5, atol=0)

    def compute_sensor_importance(self) -> dict[str, float]:
        """Return the percentage increase in pinball loss when each sensor is set to NaN.

        The target sensor keeps its latest reading, which every forecast needs.
        """
        target, row_count = self.task.quantity, len(self.origins)
        sampled_rows = np.arange(0, row_count, _choose_stride(row_count, _MAX_IMPORTANCE_FORECASTS))
        increases: dict[str, float] = {}
        total_loss = 1e-9

        def compute_loss(windows: Windows, rows: NDArray[np.intp]) -> float:
            history = self.histories[self.station_indices[rows[0]]]
            bands = _convert_bands(self.predict(windows), history, self.task)
            return float(np.nansum(compute_pinball_loss(bands, self.observed[rows])))

        for station_index in np.unique(self.station_indices[sampled_rows]):
            rows = sampled_rows[self.station_indices[sampled_rows] == station_index]
            windows = self.make_windows(station_index, self.origins[rows])
            original_loss = compute_loss(windows, rows)
            total_loss += original_loss
            for quantity in HOURLY_QUANTITIES:
                sensor_values = windows.values[:, quantity, : -1 if quantity == target else None]
                if np.isnan(sensor_values).all():
                    continue
                original_values, sensor_values[:] = sensor_values.copy(), np.nan
                increase = compute_loss(windows, rows) - original_loss
                sensor_values[:] = original_values
                label = quantity.key.replace("_", " ")
                label = f"earlier {label}" if quantity == target else label
                increases[label] = increases.get(label, 0.0) + increase
        return {label: 100 * increase / total_loss for label, increase in increases.items()}

    def _collect_bands(self, source: BandSource) -> Floats:
        station_bands = []
        for index in self._indices:
            bands = source(index, self.origins[self.station_indices == index])
            station_bands.append(_convert_bands(bands, self.histories[index], self.task))
        return np.concatenate(station_bands)


def score_forecasts(
    predict: PredictBands,
    histories: Sequence[Hourly],
    task_name: str,
    horizon: int,
    since: int | Sequence[int] | None = None,
    known_water: bool = False,
    *,
    is_eligible: Callable[[int], bool] | None = None,
) -> ForecastScores:
    """Forecast from an evenly spaced sample of about MAX_SCORED_FORECASTS origins.

    As on the gateway, an origin is an hour with a reading of the target.

    Args:
        since: The earliest origin as an hour number, or one per history. Earlier hours serve only
            as model input.
        known_water: Give the model the rain and irrigation that followed each origin.
        is_eligible: Restricts the origins to the hours for which it returns True.

    Raises:
        FieldcastError: No origin is followed by an hour that can be scored.
    """
    task = FORECAST_TASKS[task_name]
    start_hours = since if isinstance(since, Sequence) else [since or 0] * len(histories)
    candidates = []
    for history, start_hour in zip(histories, start_hours, strict=True):
        hours = history.start + np.flatnonzero(np.isfinite(history.values[task.quantity, :-1]))
        hours = hours[hours >= start_hour]
        candidates.append(hours[list(map(is_eligible, hours.tolist()))] if is_eligible else hours)
    stride = _choose_stride(sum(map(len, candidates)), MAX_SCORED_FORECASTS)
    station_columns = []
    for station_index, (history, hours) in enumerate(zip(histories, candidates, strict=True)):
        origins = hours[::stride]
        if not len(origins):
            continue
        observed = get_observed_values(history, task.name, origins, horizon, known_water)
        is_scored = np.isfinite(observed).any(axis=1)
        if is_scored.any():
            windows = history.windows(origins[is_scored], horizon if known_water else 0)
            baseline = predict_persistence(windows, task.name, horizon)
            heuristic = _predict_heuristic(windows, task, baseline[:, 1])
            station_columns.append(
                {
                    "station_indices": np.full(len(baseline), station_index),
                    "origins": windows.origin,
                    "bands": _convert_bands(predict(windows), history, task),
                    "persistence": _convert_bands(baseline, history, task),
                    "heuristic": convert_to_probe_unit(heuristic, history, task),
                    "observed": convert_to_probe_unit(observed[is_scored], history, task),
                }
            )
    if not station_columns:
        scored_hours = "daylight hours" if task == IRRADIANCE else "hours"
        raise FieldcastError(
            f"there is nothing to score: no reading of {task.quantity.key} in the period is "
            f"followed by another within {horizon} {scored_hours}. Provide more data, or an "
            "earlier --from."
        )
    arrays = {
        name: np.concatenate([columns[name] for columns in station_columns])
        for name in station_columns[0]
    }
    return ForecastScores(
        predict=predict,
        histories=histories,
        task=task,
        known_water=known_water,
        day_count=len(np.unique(np.concatenate(candidates) // HOURS_PER_DAY)),
        station_indices=arrays["station_indices"],
        origins=arrays["origins"],
        bands=arrays["bands"],
        alternatives={PERSISTENCE_LABEL: arrays["persistence"]},
        heuristic=arrays["heuristic"],
        observed=arrays["observed"],
    )


def convert_to_probe_unit(values: Floats, history: Hourly, task: ForecastTask) -> Floats:
    """Convert a tension probe's moisture index to kPa. Other values are returned unchanged."""
    return index_to_tension(values) if task == MOISTURE and history.is_tension else values


def compute_coverage(bands: Floats, observed: Floats) -> float:
    """Return the fraction of non-NaN observations from p10 to p90, or 0 if there are none."""
    is_covered = (bands[:, 0] <= observed) & (observed <= bands[:, 2])
    return float(is_covered.sum() / max(np.isfinite(observed).sum(), 1))


def _convert_bands(bands: Floats, history: Hourly, task: ForecastTask) -> Floats:
    return convert_bands_to_tension(bands) if task == MOISTURE and history.is_tension else bands


def _get_probe_unit(history: Hourly, task: ForecastTask) -> str:
    if task == MOISTURE and history.is_tension:
        return Quantity.SOIL_TENSION.unit
    return "index" if task == MOISTURE and history.is_index else task.quantity.unit


def _choose_stride(count: int, max_count: int) -> int:
    """Return a stride that is coprime to 24, so that every hour of the day is sampled."""
    stride = max(1, -(-count // max_count))
    while gcd(stride, HOURS_PER_DAY) > 1:
        stride += 1
    return stride


def _predict_heuristic(windows: Windows, task: ForecastTask, persistence: Floats) -> Floats:
    """Return `ForecastScores.heuristic`, falling back to `persistence` where data is missing."""
    values = windows.values[:, task.quantity]
    if task == IRRADIANCE:
        recent = np.ma.masked_invalid(values[:, -_CLIMATOLOGY_DAYS * HOURS_PER_DAY :])
        means = recent.reshape(-1, _CLIMATOLOGY_DAYS, HOURS_PER_DAY).mean(axis=1)
        means = means[:, np.arange(persistence.shape[1]) % HOURS_PER_DAY]
        return np.asarray(np.where(means.mask, persistence, means.data), np.float32)
    daily_change = np.nan_to_num(values[:, -1] - values[:, -1 - HOURS_PER_DAY])
    hourly_drying = np.minimum(daily_change, 0)[:, None] / HOURS_PER_DAY
    lead_hours = np.arange(1, persistence.shape[1] + 1)
    return np.asarray((persistence + hourly_drying * lead_hours).clip(0), np.float32)
