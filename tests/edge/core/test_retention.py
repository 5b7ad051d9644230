"""The retention curve, and tension probes in the gateway."""

import json

import numpy as np
import pytest

from fieldcast_edge.core.retention import index_to_tension, tension_to_index
from tests.support.zones import HOUR, ZoneReplay


def test_curve_is_van_genuchtens():
    assert tension_to_index(0.0) == 1
    assert tension_to_index(10.0) == pytest.approx(2**-0.2)  # alpha * h is 1


def test_tension_survives_a_float32_index():
    kpa = np.array([0, 1, 15, 60, 200, 1500, np.nan])
    index = tension_to_index(kpa).astype(np.float32)
    np.testing.assert_allclose(index_to_tension(index), kpa, rtol=1e-4)


def test_index_outside_the_curve_is_clipped():
    assert (index_to_tension(1.2), index_to_tension(-0.1)) == (0, pytest.approx(2000))


def test_forecast_is_published_in_kpa():
    gateway = ZoneReplay("", drying=None)
    for hour in range(30):
        gateway.now += HOUR
        gateway.publish("fieldcast/north/reading", {"soil_tension": 20 + hour / 3})
    gateway.close()
    payloads = [m.payload for m in gateway.messages if m.topic == "fieldcast/north/moisture"]
    forecast = json.loads(payloads[-1])
    p10, p50, p90 = (np.array(forecast[band]) for band in ("p10", "p50", "p90"))
    assert forecast["unit"] == "kPa"
    assert p50[0] == pytest.approx(30, abs=1.5)
    assert p50[23] > p50[0]
    assert ((p10 <= p50) & (p50 <= p90)).all()
