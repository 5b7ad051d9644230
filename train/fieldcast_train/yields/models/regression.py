"""Two-stage linear regression of yield on the inputs.

Time-varying inputs are fitted within regions, together with a trend for each crop. Static inputs,
such as soil, can only be fitted between regions. A single pooled regression would attribute all
regional differences to the weather.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_train.yields.data.preprocessing import PreparedPanel
from fieldcast_train.yields.models.trends import compute_group_means

# Ridge penalties, relative to the mean squared error.
_WITHIN_PENALTIES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
_BETWEEN_PENALTY = 0.3


@dataclass(frozen=True, kw_only=True)
class _RegressionData:
    """The design matrices and targets of the two stages.

    Attributes:
        is_time_varying: Marks the inputs of the within-region stage.
        within_inputs: Those inputs minus their group means, followed by a trend column per crop.
        group_inputs: The group means of all inputs, minus their crop's mean.
    """

    is_time_varying: NDArray[np.bool_]
    within_inputs: Doubles
    within_target: Doubles
    group_inputs: Doubles
    group_target: Doubles

    @property
    def between_inputs(self) -> Doubles:
        return self.group_inputs[:, ~self.is_time_varying]

    @property
    def is_penalized(self) -> NDArray[np.bool_]:
        """Marks the columns of `within_inputs` that are not trends."""
        return np.arange(self.within_inputs.shape[1]) < int(self.is_time_varying.sum())

    def compute_between_target(self, within_weights: Doubles) -> Doubles:
        """Return the group means of the target, minus the part that the first stage explains."""
        weights = within_weights[self.is_penalized]
        return self.group_target - self.group_inputs[:, self.is_time_varying] @ weights


def fit_ridge(prepared: PreparedPanel) -> Doubles:
    """Return the ridge weight of each of `prepared.inputs`, in multiples of the yield scale.

    The penalty is selected by leave-one-year-out cross-validation.
    """
    data = _build_regression_data(prepared, prepared.inputs)
    inputs, target = data.within_inputs, data.within_target
    gram_matrix, cross_products = inputs.T @ inputs, inputs.T @ target
    errors = np.zeros(len(_WITHIN_PENALTIES))
    for year in np.unique(prepared.index.time):
        rows = prepared.index.time == year
        test_inputs, test_target = inputs[rows], target[rows]
        fold_gram_matrix = gram_matrix - test_inputs.T @ test_inputs
        fold_cross_products = cross_products - test_inputs.T @ test_target
        for index, penalty in enumerate(_WITHIN_PENALTIES):
            regularizer = np.diag(penalty * data.is_penalized * len(inputs) + 1e-6)
            weights = np.linalg.solve(fold_gram_matrix + regularizer, fold_cross_products)
            errors[index] += np.square(test_inputs @ weights - test_target).sum()
    return _fit_both_stages(data, _WITHIN_PENALTIES[errors.argmin()], _BETWEEN_PENALTY)


def fit_least_squares(prepared: PreparedPanel) -> Doubles:
    """Return unpenalized weights like `fit_ridge`'s, with each time series reduced to its mean."""
    terms = _build_term_matrix(prepared).to_numpy()
    data = _build_regression_data(prepared, prepared.inputs @ terms)
    return np.asarray(terms @ _fit_both_stages(data, within_penalty=0.0, between_penalty=0.0))


def find_time_varying_columns(prepared: PreparedPanel, inputs: NDArray[Any]) -> NDArray[np.bool_]:
    """Mark the columns of `inputs` that vary within a region."""
    return np.asarray(prepared.index.subtract_group_means(inputs.astype(float)).std(axis=0) > 1e-4)


def estimate_coefficients(prepared: PreparedPanel) -> pd.DataFrame:
    """Return the standardized least-squares coefficients, with 95% intervals and p-values.

    Regions share a year's weather, so the within-region standard errors are clustered by year.
    Statistics that cannot be estimated from too few rows are NaN.
    """
    from statsmodels.regression.linear_model import OLS

    terms = _build_term_matrix(prepared)
    data = _build_regression_data(prepared, prepared.inputs @ terms.to_numpy())
    crops = [profile.crop for profile in prepared.encoder.default_regions]
    trend_names = [f"year ({crop})" if crop else "year" for crop in crops]
    group_count = len(data.group_target)
    years = pd.factorize(prepared.index.time)[0]
    clustering = {"cov_type": "cluster", "cov_kwds": {"groups": years}, "use_t": True}
    tables: list[pd.DataFrame] = []
    with warnings.catch_warnings(action="ignore"):
        within_model = OLS(data.within_target, data.within_inputs)
        within_model.df_resid -= group_count
        within_fit = within_model.fit(**(clustering if group_count > 1 else {}))
        within_names = [*terms.columns[data.is_time_varying], *trend_names]
        fits = {"within regions": (within_fit, within_names)}
        if 0 < data.between_inputs.shape[1] < group_count - len(crops):
            between_model = OLS(data.compute_between_target(within_fit.params), data.between_inputs)
            between_model.df_resid -= len(crops)
            between_names = list(terms.columns[~data.is_time_varying])
            fits["between regions"] = (between_model.fit(), between_names)
        for stage, (fit, names) in fits.items():
            scale = fit.model.exog.std(axis=0) / fit.model.endog.std()
            lower, upper = fit.conf_int().T * scale
            columns = {
                "input": names,
                "fitted": stage,
                "coefficient": fit.params * scale,
                "from": lower,
                "to": upper,
                "p": fit.pvalues,
            }
            tables.append(pd.DataFrame(columns)[scale > 1e-9])
    return pd.concat(tables, ignore_index=True)


def _build_term_matrix(prepared: PreparedPanel) -> pd.DataFrame:
    """Return the (inputs, terms) matrix that maps model inputs to regression terms.

    There is a term for each numeric input, and for each class except the most frequent.
    """
    encoder, input_indices, terms = prepared.encoder, np.arange(prepared.inputs.shape[1]), {}
    for name, columns in encoder.input_slices.items():
        step_count = columns.stop - columns.start
        terms[name] = np.isin(input_indices, input_indices[columns]) / step_count
    start = len(prepared.transform.is_time_varying)
    for category in encoder.categories:
        reference = int(np.argmax(category.class_fractions))
        for index, name in enumerate(category.classes):
            if index != reference and category.name != encoder.headers.get("crop"):
                term = f"{category.name}: {name}, against {category.classes[reference]}"
                terms[term] = (input_indices == start + index).astype(float)
        start += len(category.classes)
    return pd.DataFrame(terms)


def _build_regression_data(prepared: PreparedPanel, inputs: NDArray[Any]) -> _RegressionData:
    index, inputs = prepared.index, inputs.astype(float)
    target = prepared.panel.observed / prepared.yield_scale
    is_time_varying = find_time_varying_columns(prepared, inputs)
    crop_indicators = np.eye(index.crop.max() + 1)[index.crop]
    trend_columns = crop_indicators * index.subtract_group_means(index.time)[:, None]
    group_crops = index.get_group_crops()

    def compute_centred_group_means(values: Doubles) -> Doubles:
        means = compute_group_means(index.group, values)
        return np.asarray(means - compute_group_means(group_crops, means)[group_crops])

    anomalies = index.subtract_group_means(inputs[:, is_time_varying])
    return _RegressionData(
        is_time_varying=is_time_varying,
        within_inputs=np.hstack([anomalies, trend_columns]),
        within_target=index.subtract_group_means(target),
        group_inputs=compute_centred_group_means(inputs),
        group_target=compute_centred_group_means(target),
    )


def _fit_both_stages(
    data: _RegressionData, within_penalty: float, between_penalty: float
) -> Doubles:
    within_weights = _solve_ridge(
        data.within_inputs, data.within_target, within_penalty * data.is_penalized
    )
    weights = np.zeros(len(data.is_time_varying))
    weights[data.is_time_varying] = within_weights[data.is_penalized]
    weights[~data.is_time_varying] = _solve_ridge(
        data.between_inputs,
        data.compute_between_target(within_weights),
        np.full(data.between_inputs.shape[1], between_penalty),
    )
    return weights


def _solve_ridge(inputs: Doubles, target: Doubles, penalties: NDArray[Any]) -> Doubles:
    gram_matrix = inputs.T @ inputs / len(inputs) + np.diag(penalties)
    return np.asarray(np.linalg.pinv(gram_matrix, 1e-9) @ inputs.T @ target / len(inputs))
