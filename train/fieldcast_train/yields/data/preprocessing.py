"""Fit the normals, ranges, classes and scaling that all yield models share.

The encoder's features are [expected yield, yield scale, *numeric inputs, *their normals, *one-hot
classes]. A normal is the mean of an input in one region, and an anomaly is the difference from it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace
from numpy.typing import NDArray

from fieldcast_edge.answers.cells import encode_labels
from fieldcast_edge.answers.crop_yield import NumericInput, RegionProfile, YieldEncoder
from fieldcast_edge.answers.table import CategoricalFeature
from fieldcast_edge.core.util.arrays import Doubles, Floats
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.fitting.categories import fit_category
from fieldcast_train.yields.data import headers
from fieldcast_train.yields.data.merging import GROUP_COLUMNS
from fieldcast_train.yields.data.outliers import build_panel_index, remove_outliers
from fieldcast_train.yields.data.panel import Panel
from fieldcast_train.yields.models import trends
from fieldcast_train.yields.models.trends import PanelIndex

FIRST_INPUT_COLUMN = 2  # after the expected yield and the yield scale

_MAX_Z_SCORE = 8.0  # inputs are clipped here
_RECENT_YEARS = 3


@dataclass(frozen=True, kw_only=True)
class FeatureTransform:
    """Maps the encoder's features to a model's inputs.

    The inputs are the standardized anomalies (for a static input, the standardized value), time
    series first, followed by the centred one-hot classes.

    Attributes:
        is_time_varying: For each numeric column, 1 if its normal is subtracted, and 0 otherwise.
        offset, scale: The standardization of each input.
    """

    is_time_varying: Floats
    offset: Floats
    scale: Floats

    @classmethod
    def fit(cls, encoder: YieldEncoder, features: Floats) -> FeatureTransform:
        """Fit the standardization to `features`. All steps of a time series share one scale."""
        is_time_varying = np.repeat(
            [not numeric_input.is_static for numeric_input in encoder.numeric_inputs],
            [numeric_input.steps for numeric_input in encoder.numeric_inputs],
        ).astype(np.float32)
        anomalies = _subtract_normals(features.astype(float), is_time_varying, np)
        scale = np.ones(anomalies.shape[1])
        for columns in encoder.input_slices.values():
            scale[columns] = anomalies[:, columns].std() or 1.0
        return cls(
            is_time_varying=is_time_varying,
            offset=anomalies.mean(axis=0).astype(np.float32),
            scale=scale.astype(np.float32),
        )

    def __call__(self, features: Any, backend: Any = np) -> Any:
        """Transform `features` with `backend`, which is numpy or keras.ops."""
        anomalies = _subtract_normals(features, self.is_time_varying, backend)
        z_scores = (anomalies - self.offset) * (1 / self.scale)
        return backend.clip(z_scores, -_MAX_Z_SCORE, _MAX_Z_SCORE)


@dataclass(frozen=True, kw_only=True)
class PreparedPanel:
    """A training panel without outliers, and the preprocessing that was fitted to it.

    Attributes:
        encoder: Has no expected-yield trends yet. `fit_encoder_trends` adds them.
        inputs: The transformed features of each row.
        yield_scale: For each row, the standard deviation of its crop's detrended yields. Models
            predict the season's effect in multiples of it.
        outliers: The values that `remove_outliers` excluded.
    """

    panel: Panel
    index: PanelIndex
    encoder: YieldEncoder
    transform: FeatureTransform
    inputs: Floats
    yield_scale: Doubles
    outliers: pd.DataFrame

    def fit_encoder_trends(self, effects: Doubles) -> YieldEncoder:
        """Return the encoder with trends fitted to the yields minus a model's `effects`.

        Subtracting the effects keeps a drought in the last years from lowering the trend.
        """
        normal_yields = self.panel.observed - effects * self.yield_scale
        group_trends = trends.fit_weighted_trends(self.index, normal_yields, self.yield_scale)
        crop_trends = trends.compute_group_means(self.index.get_group_crops(), group_trends)

        def set_trends(
            profiles: tuple[RegionProfile, ...], coefficients: Doubles
        ) -> tuple[RegionProfile, ...]:
            return tuple(
                replace(profile, expected_trend=_round_pair(trend))
                for profile, trend in zip(profiles, coefficients, strict=True)
            )

        return replace(
            self.encoder,
            regions=set_trends(self.encoder.regions, group_trends),
            default_regions=set_trends(self.encoder.default_regions, crop_trends),
        )


def prepare_panel(
    raw_panel: Panel, celsius_conversions: Mapping[str, tuple[float, float]]
) -> PreparedPanel:
    """Remove outliers from `raw_panel`, and fit the encoder and the feature transform.

    Args:
        celsius_conversions: The (factor, offset) to °C of each temperature column.

    Raises:
        FieldcastError: No numeric input varies.
    """
    panel, outliers = remove_outliers(raw_panel)
    index = build_panel_index(panel)
    numeric_inputs, group_normals = _fit_numeric_inputs(panel, index, celsius_conversions)

    keys, _ = panel.to_encoder_inputs()
    label_columns = dict(panel.categorical)
    if "crop" in panel.headers:
        label_columns[panel.headers["crop"]] = np.asarray(keys["crop"])
    all_categories = (fit_category(name, labels) for name, labels in label_columns.items())
    categories = tuple(category for category in all_categories if len(category.classes) > 1)

    _, yield_scale = trends.compute_trend_residuals(index, panel.observed)
    yield_scale = np.where(yield_scale > 1e-9 * np.abs(panel.observed).max(), yield_scale, 1.0)
    row_baselines = _compute_baselines(raw_panel, panel)

    def build_profiles(codes: NDArray[np.int64], *, named: bool) -> tuple[RegionProfile, ...]:
        """Build one profile for each distinct code, which identifies a group or a crop."""
        baselines, seasons, normals = (
            trends.compute_group_means(codes, values)
            for values in (row_baselines, panel.seasons, group_normals[index.group])
        )
        modes = [_find_modes(each, label_columns[each.name], codes) for each in categories]
        first_rows = np.unique(codes, return_index=True)[1]
        return tuple(
            RegionProfile(
                name=keys["region"][row] if named else "",
                crop=keys["crop"][row],
                expected_trend=(0.0, 0.0),
                yield_scale=_round_value(yield_scale[row]),
                trend=_round_pair(baselines[code, :2]),
                recent_mean=_round_value(baselines[code, 2]),
                season=_round_pair(seasons[code].round()),
                normals=tuple(map(_round_value, normals[code].tolist())),
                classes=tuple(category_modes[code] for category_modes in modes),
            )
            for code, row in enumerate(first_rows)
        )

    encoder = YieldEncoder(
        headers=panel.headers,
        reference_year=int(panel.years.max()),
        numeric_inputs=numeric_inputs,
        categories=categories,
        regions=build_profiles(index.group, named=True),
        default_regions=build_profiles(index.crop, named=False),
    )
    features, _ = encoder.encode(*panel.to_encoder_inputs())
    transform = FeatureTransform.fit(encoder, features)
    return PreparedPanel(
        panel=panel,
        index=index,
        encoder=encoder,
        transform=transform,
        inputs=transform(features),
        yield_scale=yield_scale,
        outliers=outliers,
    )


def _subtract_normals(features: Any, is_time_varying: Floats, backend: Any) -> Any:
    """Return the anomalies of the numeric inputs, followed by the one-hot classes."""
    normals_start = FIRST_INPUT_COLUMN + len(is_time_varying)
    classes_start = normals_start + len(is_time_varying)
    values = features[:, FIRST_INPUT_COLUMN:normals_start]
    anomalies = values - features[:, normals_start:classes_start] * is_time_varying
    if features.shape[1] == classes_start:
        return anomalies
    return backend.concatenate([anomalies, features[:, classes_start:]], axis=1)


def _fit_numeric_inputs(
    panel: Panel, index: PanelIndex, celsius_conversions: Mapping[str, tuple[float, float]]
) -> tuple[tuple[NumericInput, ...], Doubles]:
    """Describe the inputs that vary, time series first. Also return (groups, columns) normals."""
    numeric_inputs, normals = [], []
    for name in sorted(panel.numeric, key=lambda name: -panel.numeric[name].shape[1]):
        factor, offset = celsius_conversions.get(name, (1.0, 0.0))
        values = panel.numeric[name] * factor + offset
        if np.isnan(values).all() or np.nanmin(values) == np.nanmax(values):
            continue
        normals.append(_compute_normals(values, index.group))
        anomalies = values - normals[-1][index.group]
        steps = values.shape[1]
        numeric_inputs.append(
            NumericInput(
                name=name,
                steps=steps,
                kind="temperature" if name in celsius_conversions else headers.classify_input(name),
                factor=factor,
                offset=offset,
                is_static=bool(steps == 1 and np.nanstd(anomalies) < 1e-6 * np.nanstd(values)),
                value_range=_round_pair([np.nanmin(values), np.nanmax(values)]),
                anomaly_range=_round_pair([np.nanmin(anomalies), np.nanmax(anomalies)]),
            )
        )
    if not numeric_inputs:
        raise FieldcastError("No numeric input varies. Add a file of weather, soil or NDVI data.")
    return tuple(numeric_inputs), np.hstack(normals)


def _compute_normals(values: Doubles, groups: NDArray[np.int64]) -> Doubles:
    """Return each group's column means. A group without values gets the mean of the others."""
    means = pd.DataFrame(values).groupby(groups).mean()
    return np.asarray(means.fillna(means.mean()).fillna(np.nanmean(values)), float)


def _find_modes(
    category: CategoricalFeature, labels: NDArray[Any], codes: NDArray[np.int64]
) -> list[str]:
    """Return the most frequent class for each code. The overall frequencies break ties."""
    class_indices = encode_labels(labels, category.class_indices)
    is_known = class_indices >= 0
    counts = np.tile(np.array(category.class_fractions) / 2, (int(codes.max()) + 1, 1))
    np.add.at(counts, (codes[is_known], class_indices[is_known]), 1)
    return [category.classes[index] for index in counts.argmax(axis=1)]


def _compute_baselines(raw_panel: Panel, panel: Panel) -> Doubles:
    """Return the trend level, trend slope and recent mean for each row of `panel`.

    They are fitted to `raw_panel`, so the baselines do not benefit from outlier removal.
    """
    index = build_panel_index(raw_panel)
    level, slope = trends.fit_linear_trends(index, raw_panel.observed)[index.group].T
    level += slope * (panel.years.max() - raw_panel.years.max())
    frame = raw_panel.rows.assign(level=level, slope=slope, recent=raw_panel.observed)
    recent_rows = frame.sort_values("year").groupby(GROUP_COLUMNS).tail(_RECENT_YEARS)
    means = recent_rows.groupby(GROUP_COLUMNS)[["level", "slope", "recent"]].mean()
    return np.asarray(panel.rows.join(means, GROUP_COLUMNS)[means.columns], float)


def _round_value(value: float) -> float:
    """Round to five significant digits, because the manifest stores values for every region."""
    return float(f"{value:.5g}")


def _round_pair(values: Any) -> tuple[float, float]:
    return _round_value(values[0]), _round_value(values[1])
