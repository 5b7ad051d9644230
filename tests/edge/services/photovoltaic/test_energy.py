import numpy as np
import pytest

from fieldcast_edge.services.photovoltaic.energy import (
    EnergyBand,
    EnergyCalibration,
    PendingDay,
    compute_energy,
)
from fieldcast_edge.services.photovoltaic.power import PAST_HOURS, PowerSeries

HOUR, DAY = 3600, 86_400


def make_series(origin, observed_kw=1.0, has_gap=False):
    """Return a constant observed power, and a forecast of 0.8, 1 and 1.2 kW."""
    bands = np.hstack([np.full((3, PAST_HOURS), observed_kw), np.tile([[0.8], [1], [1.2]], 48)])
    is_estimated = np.arange(bands.shape[1]) == (PAST_HOURS - 12 if has_gap else -1)
    return PowerSeries(origin=origin, bands=bands, is_estimated=is_estimated)


def test_single_hour_keeps_its_band_and_partial_hours_are_weighted():
    assert compute_energy(make_series(0), 0, HOUR) == EnergyBand(0.8, 1, 1.2)
    assert compute_energy(make_series(0, 2), -HOUR / 2, HOUR / 4) == EnergyBand(1.2, 1.25, 1.3)


@pytest.mark.parametrize("deviation", [0.1, 0.17])
def test_calibration_converges_to_80_percent_coverage(deviation):
    calibration, outcomes = EnergyCalibration(), []
    for day, error in enumerate(np.random.default_rng(0).normal(0, deviation, 1000)):
        start, end = day * DAY, (day + 1) * DAY
        energy = compute_energy(make_series(24 * day), start, end, calibration.log_scales)
        calibration = calibration.add_forecast(PendingDay(start, end, energy))
        calibration = calibration.score_completed_days(make_series(24 * day + 25, 1 + error))
        outcomes.append(energy.p10 <= 24 * (1 + error) <= energy.p90)
    assert np.mean(outcomes[200:]) == pytest.approx(0.8, abs=0.02)
    assert not calibration.pending_days


def test_day_with_a_gap_is_not_scored():
    calibration = EnergyCalibration().add_forecast(PendingDay(0, DAY, EnergyBand(20, 24, 28)))
    assert calibration.score_completed_days(make_series(25, 0, has_gap=True)) == EnergyCalibration()
