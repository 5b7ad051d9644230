"""State whether a forecaster is better than the forecast that would run otherwise."""

from fieldcast_train.forecasting.evaluation.scores import PERSISTENCE_LABEL, ForecastScores
from fieldcast_train.report.comparison import MIN_BLOCKS, Conclusion
from fieldcast_train.report.page import Verdict

_MIN_VERDICT_DAYS = 7 * MIN_BLOCKS
_MIN_COVERAGE, _MAX_COVERAGE = 0.7, 0.9
_MAX_MAE_RATIO = 1.05
_MAX_LISTED_STATIONS = 3


def decide_verdict(
    scores: ForecastScores,
    reference: str = PERSISTENCE_LABEL,
    *,
    has_model_seen: bool = False,
    has_reference_seen: bool = False,
) -> Verdict:
    """Compare the model's pinball loss with that of `reference`, a key of `scores.alternatives`.

    Training on the scored hours flatters a model, so it voids a result in that model's favor.

    Args:
        has_model_seen: The model, or the starter that it began from, was trained on scored hours.
        has_reference_seen: The same for the reference.
    """
    comparison = scores.compare_with(reference)
    conclusion, notes = comparison.conclusion, []
    if scores.is_identical_to(reference):
        return Verdict(
            f"No better than {reference}: the two make the same forecasts.",
            Conclusion.NO_BETTER.tone,
        )
    if scores.day_count < _MIN_VERDICT_DAYS:
        conclusion = Conclusion.TOO_LITTLE_DATA
        notes.append(f"A verdict needs {_MIN_VERDICT_DAYS} days of held-out data.")
    elif has_model_seen and (has_reference_seen or conclusion is not Conclusion.NO_BETTER):
        conclusion = Conclusion.TOO_LITTLE_DATA
        subject = f"Both it and {reference} have" if has_reference_seen else "It has"
        notes.append(f"{subject} seen some of those days in training, so evaluate on later data.")
    elif has_reference_seen and conclusion is not Conclusion.BETTER:
        conclusion = Conclusion.TOO_LITTLE_DATA
        notes.append(f"Some of those days were in the training data of {reference}.")
    elif conclusion is Conclusion.TOO_LITTLE_DATA:
        notes.append("The interval allows both a useful gain and none, so score a longer period.")
    cautions = _list_cautions(scores, reference) if conclusion is Conclusion.BETTER else []
    if scores.overall.ratio >= 1 and scores.day_count >= _MIN_VERDICT_DAYS:
        cautions.append("It does not beat persistence: check the units and the time zone.")
    days = "1 day" if scores.day_count == 1 else f"{scores.day_count:,} days"
    finding = (
        f"{conclusion.format_headline(reference)}: over {days}, its pinball loss is "
        f"{_describe_ratio(comparison.ratio)} that of {reference} ({comparison})."
    )
    tone = "doubtful" if cautions and conclusion is Conclusion.BETTER else conclusion.tone
    return Verdict(" ".join([finding, *notes, *cautions]), tone)


def _list_cautions(scores: ForecastScores, reference: str) -> list[str]:
    overall, cautions = scores.score_rows(slice(None), reference), []
    by_station = scores.score_by_station(reference)
    if stations := [name for name, means in by_station.items() if means.ratio >= 1]:
        names = ", ".join(stations[:_MAX_LISTED_STATIONS])
        if len(stations) > _MAX_LISTED_STATIONS:
            names += f" and {len(stations) - _MAX_LISTED_STATIONS} more"
        cautions.append(f"It loses to {reference} at {names}.")
    if overall.mae > overall.baseline_mae * _MAX_MAE_RATIO:
        cautions.append("The gain is all in its band: its p50 has the larger error.")
    if not _MIN_COVERAGE <= overall.coverage <= _MAX_COVERAGE:
        cautions.append(
            f"Its band covers {overall.coverage:.0%} of observations instead of 80%, "
            "until the gateway has calibrated it."
        )
    return cautions


def _describe_ratio(ratio: float) -> str:
    if ratio >= 2:
        return "at least twice"
    if abs(ratio - 1) < 0.005:
        return "the same as"
    return f"{abs(ratio - 1):.0%} {'below' if ratio < 1 else 'above'}"
