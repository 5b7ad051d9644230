import numpy as np
import pandas as pd
import pvlib
import pytest

from fieldcast_edge.core import photovoltaic
from fieldcast_edge.core.photovoltaic import Orientation

HOURS = 500_000 + np.arange(8760)
TIMES = pd.to_datetime((HOURS - 0.5) * 3600, unit="s", utc=True)
SITES = [
    (50.5, 8.6, Orientation(35, 180)),
    (32.2, -111.0, Orientation(20, 90)),
    (-33.9, 151.2, Orientation(30, 340)),
    (64.2, 19.8, Orientation(90, 225)),
]


def compute_pvlib_reference(latitude, longitude, orientation):
    """Return a year of synthetic GHI, and pvlib's POA irradiance and relative power for it."""
    sun = pvlib.solarposition.get_solarposition(TIMES, latitude, longitude)
    clear_sky = pvlib.clearsky.haurwitz(sun["zenith"])["ghi"]
    ghi = clear_sky * np.random.default_rng(0).uniform(0.15, 1, len(TIMES))
    parts = pvlib.irradiance.erbs(ghi, sun["zenith"], TIMES)
    arguments = (*orientation, sun["zenith"], sun["azimuth"], parts["dni"], ghi, parts["dhi"])
    extra = pvlib.irradiance.get_extra_radiation(TIMES)
    poa = pvlib.irradiance.get_total_irradiance(*arguments, extra, albedo=0.2, model="haydavies")
    aoi = pvlib.irradiance.aoi(*orientation, sun["zenith"], sun["azimuth"])
    sky_factor = pvlib.iam.martin_ruiz_diffuse(orientation.tilt)["sky"]
    effective = poa["poa_direct"] * pvlib.iam.martin_ruiz(aoi) + poa["poa_diffuse"] * sky_factor
    temperature = pvlib.temperature.faiman(poa["poa_global"], 18, 2)
    power = pvlib.pvsystem.pvwatts_dc(effective, temperature, 1, -0.004)
    return ghi.to_numpy(), poa["poa_global"].to_numpy(), power.to_numpy(), sun["zenith"].to_numpy()


@pytest.mark.parametrize(("latitude", "longitude", "orientation"), SITES)
def test_transposition_and_power_match_pvlib_within_2_percent(latitude, longitude, orientation):
    ghi, expected_poa, expected_power, zenith = compute_pvlib_reference(
        latitude, longitude, orientation
    )
    plane = photovoltaic.compute_geometry(HOURS, latitude, longitude, orientation)
    directional, diffuse = photovoltaic.transpose_irradiance(ghi, plane)
    power = photovoltaic.compute_relative_power(directional, diffuse, plane, 18, 2)
    # pvlib takes the sun at the middle of the hour, which differs from the hour's mean at sunrise.
    is_day = zenith < 80
    for actual, expected in ((directional + diffuse, expected_poa), (power, expected_power)):
        assert actual.sum() == pytest.approx(expected.sum(), rel=0.02)
        assert np.abs(actual - expected)[is_day].sum() < 0.02 * expected[is_day].sum()


@pytest.mark.parametrize(("latitude", "longitude", "orientation"), SITES)
def test_sensor_in_the_array_plane_is_not_transposed(latitude, longitude, orientation):
    plane = photovoltaic.compute_geometry(HOURS, latitude, longitude, orientation)
    measured = np.random.default_rng(0).uniform(1, 1100, len(HOURS))
    parts = photovoltaic.convert_to_array_plane(measured, plane, plane)
    np.testing.assert_allclose(np.add(*parts), measured, rtol=1e-6)


def test_tilted_sensor_is_converted_to_another_plane():
    ghi, measured, _, _ = compute_pvlib_reference(50.5, 8.6, Orientation(35, 180))
    _, expected, _, _ = compute_pvlib_reference(50.5, 8.6, Orientation(20, 250))
    sensor, array = (
        photovoltaic.compute_geometry(HOURS, 50.5, 8.6, orientation)
        for orientation in (Orientation(35, 180), Orientation(20, 250))
    )
    horizontal = photovoltaic.estimate_horizontal_irradiance(measured, sensor)
    converted = np.add(*photovoltaic.convert_to_array_plane(measured, sensor, array))
    assert converted.max() < 1.05 * expected.max()
    assert np.abs(horizontal - ghi).sum() < 0.02 * ghi.sum()
    assert np.abs(converted - expected).sum() < 0.02 * expected.sum()


def test_yearly_energy_is_within_5_percent_of_pvgis(shared):
    [path] = (shared / "data/files/pvgis").glob("Timeseries_45.752_4.949_*.csv")
    rows = pd.read_csv(path, skiprows=10).dropna()
    times = pd.to_datetime(rows["time"], format="%Y%m%d:%H%M", utc=True)
    hours = times.dt.as_unit("s").astype(int).to_numpy() // 3600 + 1
    plane = photovoltaic.compute_geometry(hours, 45.752, 4.949, Orientation(37, 178))
    parts = photovoltaic.convert_to_array_plane(rows["G(i)"].to_numpy(), plane, plane)
    fractions = photovoltaic.compute_relative_power(
        *parts, plane, rows["T2m"].to_numpy(), rows["WS10m"].to_numpy()
    )
    energy = pd.DataFrame({"actual": fractions * 860, "expected": rows["P"].astype(float)})
    yearly = energy.groupby(times.dt.year).sum()
    assert list(yearly["actual"]) == pytest.approx(list(yearly["expected"]), rel=0.05)
