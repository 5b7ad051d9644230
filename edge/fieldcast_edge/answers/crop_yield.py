"""Encoding of a region's season as yield model features: its trend, inputs and their normals."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from fieldcast_edge.answers import cells
from fieldcast_edge.answers.cells import Column, Columns, RowDiagnostics
from fieldcast_edge.answers.seasons import SEASON_STEPS, compute_season_bounds, compute_step_means
from fieldcast_edge.answers.table import CategoricalFeature
from fieldcast_edge.core.util.arrays import Doubles, Floats
from fieldcast_edge.core.util.payloads import format_value

OUT_OF_RANGE_MESSAGE = "outside the training range"
VALID_YEAR_RANGE = (1800, 2200)

_MAX_EXTRAPOLATION_YEARS = 5  # later years get a warning

Adjustments = Mapping[str, tuple[float, float]]  # (factor, addend) by input name


class NumericInput(Struct, frozen=True):
    """A numeric input of a yield model.

    Attributes:
        steps: Number of values per season: 1 or SEASON_STEPS.
        factor: Converts the file's unit: canonical value = file value * factor + offset.
        is_static: True if the input is constant within a region, such as a soil property.
        value_range: Minimum and maximum in the training data.
        anomaly_range: Minimum and maximum deviation from a region's normal in the training data.
    """

    name: str
    steps: int
    kind: Literal["temperature", "rain", "other"]
    factor: float
    offset: float
    is_static: bool = field(name="fixed")
    value_range: tuple[float, float] = field(name="values")
    anomaly_range: tuple[float, float] = field(name="swings")


class RegionProfile(Struct, frozen=True, array_like=True):
    """Training statistics of one crop in one region. Stored by field order.

    Each trend is (yield in `YieldEncoder.reference_year`, change per year).

    Attributes:
        expected_trend: The trend of the yield in a normal season.
        yield_scale: Size of the crop's year-to-year yield variation.
        trend: The trend baseline, which passes through the region's mean yield.
        recent_mean: The baseline that is the mean of the last three years.
        season: First and last day of the year of the growing season.
        normals: The normal value of each step of each numeric input.
        classes: The default class of each categorical input.
    """

    name: str
    crop: str
    expected_trend: tuple[float, float]
    yield_scale: float
    trend: tuple[float, float]
    recent_mean: float
    season: tuple[float, float]
    normals: tuple[float, ...]
    classes: tuple[str, ...]


class YieldEncoder(Struct, frozen=True, dict=True):
    """The input encoder of a yield model.

    The feature columns are the expected yield, the yield scale, the numeric inputs, their normals,
    and the one-hot categories.

    Attributes:
        headers: The training files' column name for each role, such as "region", "year", "crop".
        reference_year: The last training year.
        default_regions: One profile per crop, for regions that are not in the training data.
    """

    headers: dict[str, str]
    reference_year: int = field(name="year")
    numeric_inputs: tuple[NumericInput, ...] = field(name="measures")
    categories: tuple[CategoricalFeature, ...]
    regions: tuple[RegionProfile, ...]
    default_regions: tuple[RegionProfile, ...] = field(name="typical")

    @cached_property
    def _profiles(self) -> dict[tuple[str | None, str], RegionProfile]:
        """The profiles by normalized (region, crop). A default profile has the region None."""
        known = [(cells.normalize_label(profile.name), profile) for profile in self.regions]
        defaults = [(None, profile) for profile in self.default_regions]
        return {
            (region, cells.normalize_label(profile.crop)): profile
            for region, profile in (*known, *defaults)
        }

    @cached_property
    def input_slices(self) -> dict[str, slice]:
        """Each numeric input's columns within the block of inputs, and within that of normals."""
        ends = np.cumsum([numeric_input.steps for numeric_input in self.numeric_inputs]).tolist()
        return {
            numeric_input.name: slice(end - numeric_input.steps, end)
            for numeric_input, end in zip(self.numeric_inputs, ends, strict=True)
        }

    def find_region(self, region: object, crop: object) -> tuple[RegionProfile | None, bool]:
        """Look up the profile of a crop in a region. `crop` may be blank if there is only one.

        Returns:
            The region's profile and True, or else the crop's default profile and False. The
            profile is None if the crop is unknown.
        """
        crop_key = cells.normalize_label(crop)
        if not crop_key and len(self.default_regions) == 1:
            crop_key = cells.normalize_label(self.default_regions[0].crop)
        if profile := self._profiles.get((cells.normalize_label(region), crop_key)):
            return profile, True
        return self._profiles.get((None, crop_key)), False

    def encode(
        self, keys: Columns, columns: Columns, adjustments: Adjustments | None = None
    ) -> tuple[Floats, RowDiagnostics]:
        """Encode a table. A missing input is replaced with the region's normal.

        Args:
            keys: The columns "region", "crop" and "year".
            columns: The inputs by name, in the file's units. A series is (rows, SEASON_STEPS).
            adjustments: What-if changes to numeric inputs, in canonical units.
        """
        diagnostics = RowDiagnostics()
        profiles, is_known_region = self._resolve_profiles(keys, diagnostics)
        years = self._parse_years(keys["year"], diagnostics)
        intercepts, slopes = np.array([profile.expected_trend for profile in profiles]).T
        expected_yields = intercepts + slopes * np.nan_to_num(years - self.reference_year)
        values, normals = self._encode_numeric_inputs(
            columns, profiles, is_known_region, adjustments or {}, diagnostics
        )
        blocks = [expected_yields, [profile.yield_scale for profile in profiles], values, normals]
        for index, category in enumerate(self.categories):
            column = columns.get(category.name, [None] * len(profiles))
            labels = [
                profile.classes[index] if cells.is_blank(cell) else cell
                for cell, profile in zip(column, profiles, strict=True)
            ]
            blocks.append(category.encode(labels, diagnostics)[0])
        return np.column_stack(blocks).astype(np.float32), diagnostics

    def encode_record(self, record: Mapping[str, Any]) -> tuple[Floats, RowDiagnostics]:
        """Encode one record. A series is a list of SEASON_STEPS values, or values keyed by date."""
        keys = {}
        for role in ("region", "crop", "year"):
            matches = cells.select_fields(record, (self.headers.get(role, role), role))
            keys[role] = [next(iter(matches.values()), None)]
        names = [*self.input_slices, *(category.name for category in self.categories)]
        fields = cells.select_fields(record, names)
        columns: dict[str, Column] = {name: [value] for name, value in fields.items()}
        series_diagnostics = RowDiagnostics()
        for numeric_input in self.numeric_inputs:
            name = numeric_input.name
            if numeric_input.steps > 1 and name in fields:
                bounds = self._get_season_bounds(keys, series_diagnostics)
                columns[name] = _parse_series(fields[name], name, bounds, series_diagnostics)
        features, diagnostics = self.encode(keys, columns)
        if series_diagnostics.errors:
            diagnostics.add_error([0], next(iter(series_diagnostics.errors.values())))
        return features, diagnostics

    def _encode_numeric_inputs(
        self,
        columns: Columns,
        profiles: list[RegionProfile],
        is_known_region: NDArray[np.bool_],
        adjustments: Adjustments,
        diagnostics: RowDiagnostics,
    ) -> tuple[Doubles, Doubles]:
        """Return the input values and their normals, each with shape (rows, total steps)."""
        row_count = len(profiles)
        normals = np.array([profile.normals for profile in profiles]).reshape(row_count, -1)
        values = normals.copy()
        for numeric_input in self.numeric_inputs:
            name, steps = numeric_input.name, self.input_slices[numeric_input.name]
            column = columns.get(name, np.full(row_count, np.nan))
            parsed = cells.parse_numbers(column, name, diagnostics).reshape(row_count, -1)
            converted = parsed * numeric_input.factor + numeric_input.offset
            is_missing = np.isnan(converted)
            filled = np.where(is_missing, normals[:, steps], converted)
            if not numeric_input.is_static:
                _warn_of_missing_steps(name, is_missing, diagnostics)
                # An unknown region's inputs are taken as its normals. Otherwise a different climate
                # would look like an extreme season in the default region.
                normals[~is_known_region, steps] = filled[~is_known_region]
            factor, addend = adjustments.get(name, (1.0, 0.0))
            values[:, steps] = adjusted = filled * factor + addend
            is_outside = _is_outside_range(adjusted, numeric_input.value_range)
            if not numeric_input.is_static:
                anomalies = adjusted - normals[:, steps]
                is_outside |= _is_outside_range(anomalies, numeric_input.anomaly_range)
            diagnostics.add_warning(is_outside, f"{format_value(name)} is {OUT_OF_RANGE_MESSAGE}")
        return values, normals

    def _resolve_profiles(
        self, keys: Columns, diagnostics: RowDiagnostics
    ) -> tuple[list[RegionProfile], NDArray[np.bool_]]:
        """Return each row's profile, and a mask of the rows whose region is in the training data.

        A row with an unknown crop gets an error, and a placeholder profile.
        """
        regions, crops = (map(cells.format_label, keys[role]) for role in ("region", "crop"))
        pairs = list(zip(regions, crops, strict=True))
        lookups = {pair: self.find_region(*pair) for pair in set(pairs)}
        for row, (region, crop) in enumerate(pairs):
            profile, is_known_region = lookups[region, crop]
            if profile is None:
                header = format_value(self.headers.get("crop", "crop"))
                known_crops = ", ".join(format_value(known.crop) for known in self.default_regions)
                diagnostics.add_error(
                    [row], f"{header} is {format_value(crop)}, and the model knows {known_crops}"
                )
            elif not is_known_region and not region:
                diagnostics.add_error([row], f"{format_value(self.headers['region'])} is missing")
            elif not is_known_region:
                diagnostics.warnings[row].append(
                    f"the training data has no rows of this crop in {format_value(region)}, so "
                    "this is a typical region's yield in a normal season"
                )
        profiles = [lookups[pair][0] or self.default_regions[0] for pair in pairs]
        return profiles, np.array([lookups[pair][1] for pair in pairs])

    def _parse_years(self, column: Column, diagnostics: RowDiagnostics) -> Doubles:
        """Return each row's year. An invalid year gives NaN and an error."""
        header = self.headers["year"]
        years = cells.parse_numbers(column, header, diagnostics)
        is_valid = (years >= VALID_YEAR_RANGE[0]) & (years <= VALID_YEAR_RANGE[1])
        diagnostics.add_error(
            (~is_valid).nonzero()[0], f"{format_value(header)} must be a year, such as 2027"
        )
        diagnostics.add_warning(
            years > self.reference_year + _MAX_EXTRAPOLATION_YEARS,
            f"training ended in {self.reference_year}, so the trend is extrapolated by more than "
            f"{_MAX_EXTRAPOLATION_YEARS} years",
        )
        return np.where(is_valid, years, np.nan)

    def _get_season_bounds(
        self, keys: Columns, diagnostics: RowDiagnostics
    ) -> tuple[Doubles, Doubles]:
        (profile,), _ = self._resolve_profiles(keys, diagnostics)
        years = np.nan_to_num(self._parse_years(keys["year"], diagnostics), nan=self.reference_year)
        return compute_season_bounds(years, *profile.season)


def _warn_of_missing_steps(
    name: str, is_missing: NDArray[np.bool_], diagnostics: RowDiagnostics
) -> None:
    is_all_missing = np.asarray(is_missing.all(axis=1))
    diagnostics.add_warning(
        is_all_missing, f"{format_value(name)} is missing, so the normal was used"
    )
    diagnostics.add_warning(
        is_missing.any(axis=1) & ~is_all_missing,
        f"{format_value(name)} covers only part of the season, so the normal was used",
    )


def _is_outside_range(values: Doubles, limits: tuple[float, float]) -> NDArray[np.bool_]:
    """Return a mask of the rows that have any value outside `limits`."""
    tolerance = 1e-4 * max(map(abs, limits))  # the stored normals are rounded
    is_outside = (values < limits[0] - tolerance) | (values > limits[1] + tolerance)
    return np.asarray(is_outside.any(axis=1))


def _parse_series(
    series: object, name: str, season_bounds: tuple[Doubles, Doubles], diagnostics: RowDiagnostics
) -> Doubles:
    """Parse a record's series to shape (1, SEASON_STEPS)."""
    if isinstance(series, dict):
        days = cells.parse_dates(list(series), name, diagnostics)
        values = cells.parse_numbers(list(series.values()), name, diagnostics)
        return compute_step_means(days, values, *season_bounds)
    if isinstance(series, list) and len(series) == SEASON_STEPS:
        return cells.parse_numbers(series, name, diagnostics)[None]
    diagnostics.add_error(
        [0], f"{format_value(name)} must be {SEASON_STEPS} values, or an object of values by date"
    )
    return np.full((1, SEASON_STEPS), np.nan)
