"""Scores of table, yield and image models, compared with baselines on the same examples."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn import metrics

from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.runtime.manifest import Manifest, OutputSpec, Score
from fieldcast_train.report import charts
from fieldcast_train.report.comparison import MIN_BLOCKS, Conclusion, LossComparison, compare_losses
from fieldcast_train.report.page import Section, Verdict, format_cell

REPORT_FILENAME = "report.html"
HELD_OUT_FILENAME = "held-out.csv"
TRAINING_OVERLAP_NOTE = (
    "If the model was trained on any of these examples, these scores are optimistic."
)

_MIN_VERDICT_EXAMPLES = 30
_MAX_PERMUTED_ROWS = 2000


@dataclass(frozen=True)
class TargetPredictions:
    """The observed values of one target, with the predictions of a model and its baselines.

    Attributes:
        observed: (rows,) values or class indices. NaN rows are not scored.
        predictions: By name, (rows,) values or (rows, classes) probabilities. The first entry is
            the model's.
        trivial_baselines: The names of the baselines that ignore the inputs, such as the mean.
            A useful model must beat all of them.
        reference: The name of the `--compare` model, which replaces them in the verdict.
    """

    output: OutputSpec
    observed: NDArray[Any]
    predictions: Mapping[str, NDArray[Any]]
    trivial_baselines: Sequence[str]
    reference: str | None = None

    @property
    def observed_mask(self) -> NDArray[np.bool_]:
        """True for the rows that are scored."""
        return np.asarray(~np.isnan(self.observed))

    @property
    def model_predictions(self) -> NDArray[Any]:
        """The first entry of `predictions`."""
        return next(iter(self.predictions.values()))

    def compute_scores(self) -> pd.DataFrame:
        """Return one row per entry of `predictions`. The first column is the primary metric."""
        score = _score_classification if self.output.classes else _score_regression
        mask = self.observed_mask
        scores = {
            name: score(self.observed[mask], predicted[mask])
            for name, predicted in self.predictions.items()
        }
        return pd.DataFrame.from_dict(scores, orient="index").rename_axis("model")

    def compute_losses(self, predicted: NDArray[Any]) -> NDArray[np.float64]:
        """Return each scored row's squared error, or for a class target 1 if it is wrong."""
        observed, predicted = self.observed[self.observed_mask], predicted[self.observed_mask]
        if self.output.classes:
            return np.asarray(predicted.argmax(axis=1) != observed, float)
        return np.asarray(np.square(predicted - observed), float)

    def compute_error(self, predicted: NDArray[Any]) -> float:
        """Return the RMSE of `predicted`, or its error rate for a class target."""
        mean_loss = float(self.compute_losses(predicted).mean())
        return mean_loss if self.output.classes else float(np.sqrt(mean_loss))

    def add_reference(self, manifest: Manifest, outputs: Mapping[str, Floats]) -> TargetPredictions:
        """Return a copy that is compared with another model, on the rows that both can predict.

        Args:
            manifest: The other model's.
            outputs: Its outputs for the same rows, NaN where it has no prediction.

        Raises:
            FieldcastError: It does not predict this target, or predicts none of the scored rows.
        """
        name, classes = self.output.name, self.output.classes
        output = next((output for output in manifest.outputs if output.name == name), None)
        if output is None or set(output.classes) != set(classes) or output.unit != self.output.unit:
            raise FieldcastError(
                f'--compare: {manifest.id} has no output "{name}" with the same unit and classes. '
                "Compare two models of the same target."
            )
        predicted = extract_predictions(output, outputs)
        if classes:
            predicted = predicted[:, [output.classes.index(label) for label in classes]]
        is_predicted = np.isfinite(predicted.reshape(len(predicted), -1)).all(axis=1)
        if not (is_predicted & self.observed_mask).any():
            raise FieldcastError(f"--compare: {manifest.id} can predict none of the scored rows.")
        return replace(
            self,
            observed=np.where(is_predicted, self.observed, np.nan),
            predictions={**self.predictions, manifest.id: predicted},
            reference=manifest.id,
        )

    def to_manifest_scores(self) -> list[Score]:
        """Return the scores in the manifest's form, without metrics that are undefined."""
        return [
            Score(
                metric=str(metric),
                value=float(column.iloc[0]),
                baselines={str(name): float(value) for name, value in column.iloc[1:].items()},
                output=self.output.name,
            )
            for metric, column in self.compute_scores().dropna(axis=1).items()
        ]

    def build_section(self) -> Section:
        """Build a report section with the scores, and a scatter plot or a confusion matrix."""
        name, classes, mask = self.output.name, self.output.classes, self.observed_mask
        observed, predicted = self.observed[mask], self.model_predictions[mask]
        scores = self.compute_scores()
        if not classes:
            label = f"{name} ({self.output.unit})" if self.output.unit else name
            scatter_plot = charts.plot_predicted_vs_observed(observed, predicted, label)
            return Section(label, [scores, scatter_plot])
        counts = metrics.confusion_matrix(
            observed.astype(int), predicted.argmax(axis=1), labels=np.arange(len(classes))
        )
        formatted_scores = scores.map(lambda value: "" if np.isnan(value) else f"{value:.4f}")
        return Section(name, [formatted_scores, charts.plot_confusion_matrix(counts, classes)])


@dataclass(frozen=True)
class EvaluationResult:
    """The result of evaluating a table, yield or image model. `scores` is by target and model."""

    scores: pd.DataFrame
    verdict: Verdict

    def __str__(self) -> str:
        scores = self.scores.to_string(float_format=format_cell, na_rep="")
        return f"{scores}\n{self.verdict.text}"


@dataclass(frozen=True)
class TrainingResult:
    """The result of training a table, yield or image model.

    Attributes:
        scores: On held-out data, indexed by target and model.
        report: The path of the HTML report in the run directory.
    """

    manifest: Manifest
    scores: pd.DataFrame
    verdict: Verdict
    report: Path

    def __str__(self) -> str:
        scores = self.scores.to_string(float_format="{:.5g}".format, na_rep="")
        return (
            f"{scores}\n{self.verdict.text}\nReport: {self.report}\n"
            f"Next: fieldcast export {self.report.parent} -o models"
        )


def build_score_table(targets: Sequence[TargetPredictions]) -> pd.DataFrame:
    """Return the scores of all `targets`, indexed by target and model."""
    scores = {target.output.name: target.compute_scores() for target in targets}
    return pd.concat(scores, names=["target"])


def decide_verdict(
    targets: Sequence[TargetPredictions],
    description: str,
    *,
    is_time_series: bool = False,
    years: NDArray[Any] | None = None,
) -> Verdict:
    """Compare the model with each target's reference, or else with its best trivial baseline.

    Args:
        description: What was scored, in the plural, such as "held-out rows".
        is_time_series: Adjacent rows are correlated, so runs of rows are resampled together.
        years: Each row's year. Rows of one year share their weather, and are resampled together.
    """
    row_count = len(targets[0].observed)
    blocks = np.arange(row_count) // (round(row_count ** (1 / 3)) if is_time_series else 1)
    results = [_compare_target(target, blocks if years is None else years) for target in targets]
    conclusions = {result.conclusion for result in results}
    example_count = min(int(target.observed_mask.sum()) for target in targets)
    sample = f"on {example_count:,} {description}"
    if len(conclusions) > 1:
        findings = "; ".join(f"{result.finding}: {result.conclusion}" for result in results)
        return Verdict(f"Mixed result: {sample}, {findings}.", "doubtful")
    [conclusion] = conclusions
    references = {result.reference for result in results}
    headline = conclusion.format_headline(references.pop() if len(references) == 1 else "baselines")
    text = f"{headline}: {sample}, {'; '.join(result.finding for result in results)}."
    if example_count < _MIN_VERDICT_EXAMPLES:
        text += f" A verdict needs {_MIN_VERDICT_EXAMPLES} examples."
    elif years is not None and len(np.unique(years)) < MIN_BLOCKS:
        text += f" A verdict needs {MIN_BLOCKS} years, as the harvests of a year share its weather."
    return Verdict(text, conclusion.tone)


def build_curves_section(manifest: Manifest) -> Section:
    """Build a report section with the learning curves in a model file, empty if it has none."""
    return Section("Training", [charts.plot_learning_curves(charts.get_learning_curves(manifest))])


def plot_permutation_importance(
    targets: Sequence[TargetPredictions],
    run_model: Callable[[Floats], Mapping[str, Floats]],
    features: Floats,
    groups: Mapping[str, Any],
    title: str | None = None,
) -> list[Figure]:
    """Plot, for each target, the increase in error when each group of features is permuted.

    Args:
        run_model: Maps feature rows to outputs by name.
        features: One row per row of the targets.
        groups: By label, an index into the columns of `features`.
    """
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(features))[:_MAX_PERMUTED_ROWS]
    # A small sample is repeated, which averages the result over several permutations.
    rows = np.tile(rows, min(_MAX_PERMUTED_ROWS // len(rows), 10))
    sample, permutation = features[rows], rng.permutation(len(rows))
    sampled_targets = [replace(target, observed=target.observed[rows]) for target in targets]

    def compute_errors(permuted_columns: Any) -> NDArray[np.float64]:
        permuted = sample.copy()
        permuted[:, permuted_columns] = sample[:, permuted_columns][permutation]
        outputs = run_model(permuted)
        return np.array(
            [
                target.compute_error(extract_predictions(target.output, outputs))
                for target in sampled_targets
            ]
        )

    unpermuted_errors = compute_errors([])
    increases = {
        label: compute_errors(columns) - unpermuted_errors for label, columns in groups.items()
    }
    return [
        charts.plot_bars(
            {label: float(increase[index]) for label, increase in increases.items()},
            f"increase in {'error rate' if target.output.classes else 'RMSE'} when permuted",
            title or f"Importance for {target.output.name}",
        )
        for index, target in enumerate(targets)
    ]


def extract_predictions(output: OutputSpec, results: Mapping[str, Floats]) -> Floats:
    """Return one output of a model's `results`, in the shape that TargetPredictions takes."""
    return results[output.name] if output.classes else results[output.name][:, 0]


class _TargetComparison(NamedTuple):
    reference: str
    conclusion: Conclusion
    finding: str


def _compare_target(target: TargetPredictions, blocks: NDArray[Any]) -> _TargetComparison:
    reference = target.reference or min(
        target.trivial_baselines, key=lambda name: target.compute_error(target.predictions[name])
    )
    predictions = (target.model_predictions, target.predictions[reference])
    losses, reference_losses = map(target.compute_losses, predictions)
    comparison = compare_losses(
        losses,
        reference_losses,
        blocks[target.observed_mask],
        are_squared=not target.output.classes,
    )
    if len(losses) < _MIN_VERDICT_EXAMPLES:
        comparison = LossComparison(ratio=comparison.ratio, interval=None)
    error, reference_error = map(target.compute_error, predictions)
    if target.output.classes:
        errors = f"an error rate of {error:.1%}, against {reference_error:.1%}"
    else:
        errors = f"an RMSE of {_format_error(error)}, against {_format_error(reference_error)}"
    finding = f"{target.output.name} has {errors} for {reference} ({comparison})"
    return _TargetComparison(reference, comparison.conclusion, finding)


def _score_regression(observed: NDArray[Any], predicted: NDArray[Any]) -> dict[str, float]:
    """Return the regression metrics. R² is NaN for a constant target."""
    observed, predicted = observed.astype(float), predicted.astype(float)
    mse = float(metrics.mean_squared_error(observed, predicted))
    return {
        "RMSE": mse**0.5,
        "MAE": float(metrics.mean_absolute_error(observed, predicted)),
        "R²": float(metrics.r2_score(observed, predicted)) if np.ptp(observed) else np.nan,
        "MSE": mse,
    }


def _score_classification(observed: NDArray[Any], probabilities: NDArray[Any]) -> dict[str, float]:
    """Return the classification metrics, averaged over the classes that occur in `observed`.

    AUC is the mean of the one-vs-rest areas, and NaN if only one class occurs.
    """
    observed, predicted = observed.astype(int), probabilities.argmax(axis=1)
    classes = np.unique(observed)
    auc = np.nan
    if len(classes) > 1:
        auc = metrics.roc_auc_score(observed[:, None] == classes, probabilities[:, classes])
    # Balanced accuracy is macro-averaged recall. This form accepts predictions of absent classes.
    recall = metrics.recall_score(observed, predicted, labels=classes, average="macro")
    return {
        "accuracy": float(metrics.accuracy_score(observed, predicted)),
        "balanced accuracy": float(recall),
        "AUC": float(auc),
    }


def _format_error(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
