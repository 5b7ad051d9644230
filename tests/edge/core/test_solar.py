import numpy as np
import pytest

from fieldcast_edge.core.solar import (
    compute_clear_sky_irradiance,
    compute_elevation_sine,
    get_hourly_elevation_sines,
)

pd, pvlib = pytest.importorskip("pandas"), pytest.importorskip("pvlib")

COORDINATES = [(42.44, -76.25), (-33.9, 151.2), (64.26, 19.77), (0.0, 179.9), (78.2, 15.6)]


def convert_to_degrees(sine):
    return np.degrees(np.arcsin(np.clip(sine, -1, 1)))


@pytest.mark.parametrize(("latitude", "longitude"), COORDINATES)
def test_elevation_matches_pvlib_from_1990_to_2060(latitude, longitude):
    hours = np.arange(20 * 8766, 90 * 8766, 997)
    times = pd.to_datetime(hours * 3600, unit="s", utc=True)
    position = pvlib.solarposition.get_solarposition(times, latitude, longitude)
    expected = position.elevation.to_numpy()

    computed = compute_elevation_sine(hours * 3600, latitude, longitude)
    assert convert_to_degrees(computed) == pytest.approx(expected, abs=0.05)

    coordinates = np.full((2, len(hours)), [[latitude], [longitude]])
    tabulated = get_hourly_elevation_sines(hours - 700, slice(700, 701), *coordinates)[:, 0]
    assert convert_to_degrees(tabulated) == pytest.approx(expected, abs=0.2)


def test_clear_sky_irradiance_matches_pvlib_haurwitz():
    elevation = np.arange(-20.0, 90, 5)
    expected = pvlib.clearsky.haurwitz(pd.Series(90 - elevation)).ghi.to_numpy()
    actual = compute_clear_sky_irradiance(np.sin(np.radians(elevation)))
    assert actual == pytest.approx(expected, abs=0.01)
