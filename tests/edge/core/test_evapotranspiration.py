from datetime import UTC, datetime

import numpy as np
import pytest
from msgspec.structs import replace

from fieldcast_edge import table_csv
from fieldcast_edge.core.evapotranspiration import (
    EtMethod,
    compute_et_upper_bound,
    compute_extraterrestrial_irradiance,
    compute_hargreaves,
    compute_penman_monteith,
    estimate_reference_et,
)
from fieldcast_edge.core.quantities import Quantity
from tests.edge.histories import make_station_history


def compute_daily_radiation(month, day, latitude):
    """Return the extraterrestrial radiation in MJ/m2."""
    hours = int(datetime(2025, month, day, tzinfo=UTC).timestamp()) // 3600 + np.arange(1, 25)
    return compute_extraterrestrial_irradiance(hours, latitude, 0).sum() * 0.0036


def test_extraterrestrial_radiation_matches_fao56_example_8():
    assert compute_daily_radiation(9, 3, latitude=-20) == pytest.approx(32.2, rel=0.015)


def test_penman_monteith_matches_fao56_example_19():
    night_and_day = compute_penman_monteith(
        temperature=[28, 38],
        relative_humidity=[90, 52],
        wind_speed=[1.9, 3.3],
        irradiance=[0, 2.450 / 0.0036],
        clearness=[0.8, 0.922],
        pressure=1012,
        surface_resistances=(70, 70),
    )
    assert night_and_day == pytest.approx([0.0, 0.63], abs=0.005)


def test_hargreaves_matches_fao56_example_20():
    radiation = compute_daily_radiation(7, 15, latitude=45.72)
    assert compute_hargreaves(14.8, 26.6, radiation) == pytest.approx(5.0, abs=0.08)


@pytest.mark.parametrize(("latitude", "longitude"), [(45, 5), (-33, -70), (5, 100)])
def test_hourly_estimates_match_pyfao56(latitude, longitude):
    refet = pytest.importorskip("pyfao56.refet")
    history = make_station_history(days=20, latitude=latitude, longitude=longitude)
    history.values[Quantity.WIND_SPEED] = np.random.default_rng(0).uniform(0.5, 6, 480)
    expected, cloud_factor = [], 1.35 * 0.7 - 0.35
    for index, row in enumerate(history.values.T.tolist()):
        solar_time = datetime.fromtimestamp(
            (history.start + index - 0.5 + longitude / 15) * 3600, UTC
        )
        mm, cloud_factor = refet.ascehourly(
            "S",
            z=0,
            lat=latitude,
            lon=0,
            lzn=0,
            doy=solar_time.timetuple().tm_yday,
            sct=solar_time.hour + solar_time.minute / 60,
            israd=row[Quantity.IRRADIANCE] * 0.0036,
            tavg=row[Quantity.AIR_TEMPERATURE],
            rhum=row[Quantity.RELATIVE_HUMIDITY],
            wndsp=row[Quantity.WIND_SPEED],
            csreq="S",
            fcdpt=cloud_factor,
        )
        expected.append(max(mm, 0))
    actual = estimate_reference_et(history).mm
    # The solar position formulas differ slightly, so a few hours fall on different sides of the
    # elevation below which the previous hour's cloudiness is used.
    assert np.quantile(np.abs(actual - expected), 0.99) < 0.01
    assert actual == pytest.approx(expected, abs=0.03)
    assert actual.sum() == pytest.approx(sum(expected), rel=0.01)


def test_method_degrades_with_the_available_sensors():
    history = make_station_history(days=6)
    history.values[Quantity.IRRADIANCE, [30, 31, *range(48, 144)]] = np.nan
    history.values[Quantity.AIR_TEMPERATURE, 96:] = np.nan
    et = estimate_reference_et(history)
    assert set(et.methods[:48]) == {EtMethod.PENMAN_MONTEITH}
    assert set(et.methods[52:96]) == {EtMethod.HARGREAVES}
    assert set(et.methods[110:]) == {EtMethod.UPPER_BOUND}
    assert np.isfinite(et.mm).all()
    assert np.isnan(et.estimated_mm[110:]).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("latitude", [np.nan, 85.0, -85.0])
def test_estimates_are_finite_with_random_gaps_and_unusual_coordinates(latitude):
    history = replace(make_station_history(days=10), latitude=latitude)
    history.values[np.random.default_rng(0).random(history.values.shape) < 0.6] = np.nan
    mm = estimate_reference_et(history).mm
    assert ((mm >= 0) & (mm < 1.5)).all()


@pytest.mark.parametrize("station", ["ca-stovepipe-wells", "se-svartberget"])
def test_upper_bound_exceeds_weekly_et_at_real_stations(shared, station):
    (history,) = table_csv.read(shared / "data" / "stations" / f"{station}.csv")
    hours = np.arange(history.start, history.end)
    bound = compute_et_upper_bound(hours, history.latitude, history.longitude)
    excess = estimate_reference_et(history).mm - bound
    assert np.convolve(excess, np.ones(168), "valid").max() <= 1e-9
