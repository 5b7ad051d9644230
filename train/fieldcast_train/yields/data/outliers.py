"""Remove training values that deviate by more than three standard deviations.

Deviations are measured within a region, so that a consistently high-yielding one is no outlier.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_train.yields.data.merging import GROUP_COLUMNS
from fieldcast_train.yields.data.panel import Panel
from fieldcast_train.yields.models import trends
from fieldcast_train.yields.models.trends import PanelIndex

_MAX_Z_SCORE = 3.0
_ROLLING_WINDOW_YEARS = 5


def build_panel_index(panel: Panel) -> PanelIndex:
    """Number the panel's groups and crops in order of first appearance."""
    group: np.ndarray = panel.rows.groupby(GROUP_COLUMNS, sort=False).ngroup().to_numpy()
    crop: np.ndarray = pd.factorize(panel.rows["crop"])[0]
    return PanelIndex(group=group, crop=crop, time=panel.years - panel.years.max())


def remove_outliers(panel: Panel) -> tuple[Panel, pd.DataFrame]:
    """Drop the rows whose yield is an outlier, and replace outlying inputs with NaN.

    Returns:
        The cleaned panel, and the outliers with the columns column, region, crop, year and value.
    """
    index = build_panel_index(panel)
    is_yield_outlier = _find_yield_outliers(panel.observed, index)
    masks = {name: _find_input_outliers(values, index) for name, values in panel.numeric.items()}
    keys, _ = panel.to_encoder_inputs()

    def list_outliers(header: str, values: Doubles, mask: NDArray[np.bool_]) -> pd.DataFrame:
        rows = mask.nonzero()[0]
        outlier_keys = {role: np.asarray(column)[rows] for role, column in keys.items()}
        return pd.DataFrame({"column": header, **outlier_keys, "value": values[mask]})

    listings = [list_outliers(panel.headers["yield"], panel.observed, is_yield_outlier)]
    listings += [list_outliers(name, values, masks[name]) for name, values in panel.numeric.items()]
    numeric = {
        name: np.where(masks[name], np.nan, values) for name, values in panel.numeric.items()
    }
    outliers = pd.concat(listings, ignore_index=True).astype({"year": int})
    return replace(panel, numeric=numeric)[~is_yield_outlier], outliers


def _find_yield_outliers(observed: Doubles, index: PanelIndex) -> NDArray[np.bool_]:
    """Mark yields far from both the trend and the rolling median, which follows a level shift."""
    residuals, scale = trends.compute_trend_residuals(index, observed)
    threshold = _MAX_Z_SCORE * scale + 1e-9
    by_year = pd.Series(observed).iloc[np.argsort(index.time, kind="stable")]
    windows = by_year.groupby(index.group[by_year.index]).rolling(
        _ROLLING_WINDOW_YEARS, min_periods=1, center=True
    )
    medians = windows.median().droplevel(0).sort_index().to_numpy()
    return np.asarray((np.abs(residuals) > threshold) & (np.abs(observed - medians) > threshold))


def _find_input_outliers(values: Doubles, index: PanelIndex) -> NDArray[np.bool_]:
    """Mark values far from both the column's mean and the region's median."""
    frame = pd.DataFrame(values)
    anomalies = frame - frame.groupby(index.group).transform("median")
    is_global_outlier = (frame - frame.mean()).abs() > _MAX_Z_SCORE * frame.std()
    return (is_global_outlier & (anomalies.abs() > _MAX_Z_SCORE * anomalies.std())).to_numpy()
