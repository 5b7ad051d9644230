import numpy as np
import pytest

from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, Quantity
from fieldcast_edge.services.advice.field_capacity import suggest_field_capacity
from tests.support.zones import HOUR, ORCHARD


def make_drainage_curve(excess, time_constant_hours=8):
    """Return 48 dry hours, then a wetting of soil with field capacity 0.30 and uptake 0.004/day."""
    hours = np.arange(120)
    drainage = excess * np.exp(-hours / time_constant_hours)
    return np.r_[np.full(48, 0.2), 0.3 + drainage - hours / 6000]


def estimate_capacity(moisture, soil_temperature=15.0, rain=np.nan):
    values = np.full((len(HOURLY_QUANTITIES), len(moisture)), np.nan, np.float32)
    values[Quantity.SOIL_MOISTURE], values[Quantity.SOIL_TEMPERATURE] = moisture, soil_temperature
    values[Quantity.RAIN, 47] = rain
    return suggest_field_capacity(Hourly(station="north", start=0, values=values))


@pytest.mark.parametrize("time_constant_hours", [3, 8, 24])
def test_estimate_is_the_level_at_which_drainage_ends(time_constant_hours):
    noise = np.random.default_rng(0).normal(0, 0.001, 168)
    moisture = make_drainage_curve(0.1, time_constant_hours) + noise
    assert estimate_capacity(moisture) == pytest.approx(0.30, abs=0.012)


def test_wetting_without_drainage_gives_no_estimate():
    assert estimate_capacity(make_drainage_curve(0.0)) is None


def test_light_rain_gives_no_estimate():
    assert estimate_capacity(make_drainage_curve(0.1), rain=8) is None
    assert estimate_capacity(make_drainage_curve(0.1), rain=40) is not None


def test_frost_gaps_and_rewetting_give_no_estimate():
    assert estimate_capacity(make_drainage_curve(0.1), soil_temperature=0.0) is None
    with_gap, rewetted = make_drainage_curve(0.1), make_drainage_curve(0.1)
    with_gap[55:80] = np.nan
    rewetted[70:] += 0.03
    assert estimate_capacity(with_gap) is None
    assert estimate_capacity(rewetted) is None
    assert estimate_capacity(np.full(168, np.nan)) is None


def test_advice_includes_the_estimate_and_flags_a_mismatch(start_gateway):
    gateway = start_gateway(ORCHARD.replace("0.32", "0.36"))
    for moisture in make_drainage_curve(0.1)[24:110]:
        gateway.now += HOUR
        probe = gateway.send_reading(moisture)["probes"][0]
    assert probe["suggested_field_capacity"] == pytest.approx(0.30, abs=0.01)
    assert probe["field_capacity"] == 0.36
    assert "field capacity is set to 0.36" in gateway.advice["flags"][0]
