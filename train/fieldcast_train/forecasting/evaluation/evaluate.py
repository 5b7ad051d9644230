"""Evaluate an exported forecaster against persistence and the model that would run otherwise."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.forecaster import Forecaster
from fieldcast_edge.runtime.manifest import Manifest
from fieldcast_train.forecasting.data.series import Origins
from fieldcast_train.forecasting.evaluation.backtest import BacktestOptions, predict_backtest_bands
from fieldcast_train.forecasting.evaluation.reference import STARTER_LABEL, ReferenceForecaster
from fieldcast_train.forecasting.evaluation.report import format_summary, write_report
from fieldcast_train.forecasting.evaluation.scores import (
    NO_FEED_LABEL,
    PERSISTENCE_LABEL,
    BandSource,
    ForecastScores,
    score_forecasts,
)
from fieldcast_train.forecasting.evaluation.training_period import find_training_hours
from fieldcast_train.forecasting.evaluation.verdict import decide_verdict
from fieldcast_train.forecasting.hours import format_date
from fieldcast_train.report.charts import get_learning_curves
from fieldcast_train.report.page import Verdict

# The period after training is scored on its own if a station has this much of it.
_MIN_UNSEEN_HOURS, _MIN_UNSEEN_READINGS = 240, 24
_MAX_LISTED_STATIONS = 12


@dataclass(frozen=True, kw_only=True)
class ForecasterEvaluation:
    """A forecaster's scores, and its verdict against `scores.alternatives[reference_label]`."""

    manifest: Manifest
    scores: ForecastScores
    reference_label: str
    verdict: Verdict

    def __str__(self) -> str:
        return format_summary(self.scores, self.verdict)

    def write_report(self, path: Path) -> None:
        """Write the HTML report."""
        curves, details = get_learning_curves(self.manifest), _describe_model(self.manifest)
        write_report(path, self.scores, self.verdict, self.manifest.name, curves, details)

    def to_frame(self) -> pd.DataFrame:
        """Return the scores by station. `baseline` and `ratio` columns refer to persistence."""
        frame = pd.DataFrame.from_dict(
            {
                station: asdict(means) | {"ratio": means.ratio}
                for station, means in self.scores.score_by_station().items()
            },
            orient="index",
        ).rename_axis("station")
        for prefix, label in (("reference", self.reference_label), ("no_feed", NO_FEED_LABEL)):
            if label in self.scores.alternatives:
                by_station = self.scores.score_by_station(label).values()
                frame[f"{prefix}_pinball"] = [means.baseline_pinball for means in by_station]
                frame[f"{prefix}_ratio"] = [means.ratio for means in by_station]
        return frame


def evaluate_forecaster(
    forecaster: Forecaster,
    reference: ReferenceForecaster,
    histories: Sequence[Hourly],
    options: BacktestOptions,
    log_line: Callable[[str], object],
) -> ForecasterEvaluation:
    """Score `forecaster` and `reference` on the same origins.

    Without `options.start_hour`, scoring starts after both models' training periods, if enough
    data follows them. The starter is not compared with itself: its reference is persistence, or
    with a weather archive its own forecast without the feed.
    """
    manifest, reference_manifest = forecaster.model.manifest, reference.forecaster.model.manifest
    start_hours = _choose_start_hours(
        [forecaster, reference.forecaster], histories, options.start_hour, log_line
    )
    horizon, weather = options.horizon or forecaster.horizon, options.weather
    scores = score_forecasts(
        partial(forecaster.predict, horizon=horizon),
        histories,
        manifest.task,
        horizon,
        start_hours,
        options.known_water,
        is_eligible=(lambda hour: weather.get_feed(hour, horizon) is not None) if weather else None,
    )

    def make_source(model: Forecaster, *, use_feed: bool = True) -> BandSource:
        if weather is None:
            return scores.make_source(partial(model.predict, horizon=horizon))
        return _make_replay_source(model, scores, options, use_feed=use_feed)

    reference_label = PERSISTENCE_LABEL
    if weather:
        scores = scores.replace_source(make_source(forecaster))
        scores = scores.add_alternative(NO_FEED_LABEL, make_source(forecaster, use_feed=False))
        reference_label = NO_FEED_LABEL
    if reference.label != STARTER_LABEL or manifest.id != reference_manifest.id:
        scores = scores.add_alternative(reference.label, make_source(reference.forecaster))
        reference_label = reference.label
    # With and without the feed, the model is the same, so its training data favors neither.
    is_feed_test = reference_label == NO_FEED_LABEL
    verdict = decide_verdict(
        scores,
        reference_label,
        has_model_seen=not is_feed_test and scores.overlaps_training(manifest.training),
        has_reference_seen=reference_label == reference.label
        and scores.overlaps_training(reference_manifest.training),
    )
    return ForecasterEvaluation(
        manifest=manifest, scores=scores, reference_label=reference_label, verdict=verdict
    )


def _choose_start_hours(
    forecasters: Sequence[Forecaster],
    histories: Sequence[Hourly],
    start_hour: int | None,
    log_line: Callable[[str], object],
) -> list[int]:
    """Return each history's first scored origin."""
    if start_hour is not None:
        return [start_hour] * len(histories)
    history_starts, unseen_starts, has_enough_data = [], [], False
    for history in histories:
        training_ends = [
            hours.stop
            for forecaster in forecasters
            for hours in find_training_hours(forecaster.model.manifest.training, history)
        ]
        start = max(training_ends, default=history.start)
        readings = history.values[forecasters[0].quantity, start - history.start :]
        if (
            len(readings) >= _MIN_UNSEEN_HOURS
            and np.isfinite(readings).sum() >= _MIN_UNSEEN_READINGS
        ):
            has_enough_data = True
        history_starts.append(history.start)
        unseen_starts.append(start)
    if unseen_starts == history_starts or not has_enough_data:
        return history_starts
    last_hour = max(
        start - 1
        for start, first in zip(unseen_starts, history_starts, strict=True)
        if start > first
    )
    log_line(
        f"Data up to {format_date(last_hour)} was used in training, so only later data is scored. "
        "--from overrides that."
    )
    return unseen_starts


def _make_replay_source(
    forecaster: Forecaster, scores: ForecastScores, options: BacktestOptions, *, use_feed: bool
) -> BandSource:
    """Replay the gateway over each scored station, and return a lookup of what it published."""
    replays = {}
    for index in np.unique(scores.station_indices).tolist():
        origins = scores.origins[scores.station_indices == index]
        hours = range(origins[0], origins[-1] + 1)
        replays[index] = predict_backtest_bands(
            forecaster, scores.histories[index], hours, options, use_feed=use_feed
        )

    def look_up_bands(station_index: int, origins: Origins) -> Floats:
        replayed_origins, bands = replays[station_index]
        return bands[np.searchsorted(replayed_origins, origins)]

    return look_up_bands


def _describe_model(manifest: Manifest) -> dict[str, str]:
    training = manifest.training
    stations = ", ".join(training.stations[:_MAX_LISTED_STATIONS])
    if (unlisted_count := len(training.stations) - _MAX_LISTED_STATIONS) > 0:
        stations += f" and {unlisted_count} more"
    return {
        "Id": manifest.id,
        "Network": training.network,
        "Quantization": manifest.quantization,
        "Trained on": stations,
        "Training period": f"{training.start} to {training.end}",
    }
