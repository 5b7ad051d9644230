import numpy as np
import pandas as pd
import pytest
from pvlib import irradiance, solarposition

from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.solar import compute_clear_sky_irradiance, compute_elevation_sine
from fieldcast_edge.errors import FieldcastError
from tests.train.files.synthetic import (
    get_values,
)


@pytest.mark.parametrize(("slope", "azimuth"), [(0, 0), (35, -10), (20, 60)])
def test_tilted_instantaneous_values_become_horizontal_hourly_means(reader, slope, azimuth):
    time = pd.date_range("2020-01-01 00:10", periods=24 * 180, freq="1h", tz="UTC")
    seconds = time.as_unit("s").asi8
    cloud = np.repeat(np.random.default_rng(0).uniform(0.2, 1, 180), 24)
    horizontal = cloud * compute_clear_sky_irradiance(compute_elevation_sine(seconds, 45, 5))
    sun = solarposition.get_solarposition(time, 45, 5)
    # The decomposition and sky models differ from those of the code under test.
    split = irradiance.erbs(horizontal, sun.zenith, time)
    plane = irradiance.get_total_irradiance(
        slope, 180 + azimuth, sun.zenith, sun.azimuth, split.dni, horizontal, split.dhi,
        irradiance.get_extra_radiation(time), albedo=0.2, model="reindl",
    ).poa_global  # fmt: skip
    rows = pd.DataFrame(
        {"time": time.strftime("%Y%m%d:%H%M"), "P": 0, "G(i)": plane.round(2).to_numpy(), "T2m": 5}
    )
    preamble = (
        "Latitude (decimal degrees):\t45\nLongitude (decimal degrees):\t5\n\n"
        f"Slope: {slope} deg.\nAzimuth: {azimuth} deg.\n"
    )
    history = reader.read_station(
        preamble
        + rows.to_csv(index=False)
        + "\nP: PV system power (W)\n\nPVGIS (c) European Union, 2001-2024"
    )
    minutes = seconds[:, None] - 600 + np.arange(30, 3600, 60)
    expected = cloud * compute_clear_sky_irradiance(compute_elevation_sine(minutes, 45, 5)).mean(
        axis=1
    )
    actual = history.values[Quantity.IRRADIANCE]
    assert history.start == seconds[0] // 3600 + 1
    assert np.abs(actual - expected).mean() < 0.05 * expected.mean()
    assert actual[expected == 0].max() == 0


def test_file_without_slope_raises(reader):
    with pytest.raises(FieldcastError, match="slope"):
        reader.read_station(
            "time,G(i)\n20200601:1010,700\n20200601:1110,800\n", latitude=45, longitude=5
        )


def test_reanalysis_hourly_means_are_not_rescaled(reader):
    history = reader.read_station(
        "Latitude (decimal degrees):\t45\nLongitude (decimal degrees):\t5\n"
        "Radiation database:\tPVGIS-ERA5\nSlope: 0 deg.\nAzimuth: 0 deg.\n"
        "time,G(i),T2m\n20200601:0330,1.5,12\n20200601:0430,20,12\n20200601:0530,150,13\n"
    )
    assert get_values(history, "irradiance") == [1.5, 20, 150]
