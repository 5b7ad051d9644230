"""Comparison of the rain columns of one station, such as two gauges or a counter and a rate."""

from math import isclose

import numpy as np

from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.times import SECONDS_PER_HOUR
from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_train.files.measurements.samples import LocalSeries

_MIN_DIFFERENCE_MM = 2.0
_RELATIVE_TOLERANCE = 0.3  # gauges of different types differ by up to this fraction
_MIN_STUCK_HOURS = 6


def compare_rain_series(
    all_series: list[LocalSeries], local_times: Doubles
) -> tuple[LocalSeries, str | None]:
    """Return the series to use, and a note if the totals disagree.

    The preferred series is replaced if it recorded no rain while another did, or if two others
    agree with each other and not with it. A stuck rate or amount is no evidence of rain.

    Args:
        all_series: In order of preference.
        local_times: The time of each row of the table.
    """
    totals = {series: _compute_total_mm(series, local_times) for series in all_series}
    preferred = all_series[0]
    plausible = [series for series in all_series if not _is_stuck(series, local_times)]
    dissenting = [
        series for series in plausible if not _are_totals_close(totals[series], totals[preferred])
    ]
    selected = preferred
    if plausible and preferred not in plausible:
        selected, dissenting = plausible[0], plausible
    elif not totals[preferred]:
        selected = next((series for series in plausible if totals[series]), preferred)
    elif len(plausible) - len(dissenting) == 1:
        corroborated = (
            series
            for series in dissenting
            if totals[series]
            and sum(_are_totals_close(totals[series], totals[s]) for s in dissenting) > 1
        )
        selected = next(corroborated, preferred)
    # A console without a tipping bucket logs zeros for it, which needs no note.
    if not any(totals[series] for series in dissenting) and preferred in plausible:
        return selected, None
    descriptions = ", ".join(f'"{s.label}" {totals[s]:,.1f} mm' for s in (preferred, *dissenting))
    return selected, (
        f'the rain columns disagree: {descriptions}. "{selected.label}" is used; '
        "--column rain=HEADER selects another"
    )


def _are_totals_close(first_mm: float, second_mm: float) -> bool:
    return isclose(first_mm, second_mm, rel_tol=_RELATIVE_TOLERANCE, abs_tol=_MIN_DIFFERENCE_MM)


def _sort_valid_values(series: LocalSeries, local_times: Doubles) -> tuple[Doubles, Doubles]:
    indices = np.flatnonzero(~np.isnan(series.values))
    indices = indices[np.argsort(local_times[series.rows[indices]], kind="stable")]
    return local_times[series.rows[indices]], series.values[indices]


def _compute_total_mm(series: LocalSeries, local_times: Doubles) -> float:
    times, values = _sort_valid_values(series, local_times)
    if series.quantity == Quantity.RAIN_COUNTER:
        return float(np.diff(values).clip(0).sum())
    if series.quantity == Quantity.RAIN_RATE:
        return float(values[1:] @ np.minimum(np.diff(times) / SECONDS_PER_HOUR, 1))
    return float(values.sum())


def _is_stuck(series: LocalSeries, local_times: Doubles) -> bool:
    """Return whether a rate or an amount has one positive value throughout, for hours."""
    times, values = _sort_valid_values(series, local_times)
    if series.quantity == Quantity.RAIN_COUNTER or len(values) < 6:
        return False
    is_constant = values[0] > 0 and np.allclose(values, values[0])
    return bool(is_constant and np.ptp(times) >= _MIN_STUCK_HOURS * SECONDS_PER_HOUR)
