import numpy as np
import pytest

from fieldcast_train.yields.data import headers


@pytest.mark.parametrize(
    ("header", "values", "unit"),
    [
        ("tmax", [80, 90], "degF"),
        ("t2m", [290], "K"),
        ("T2M_MAX", [25], "degC"),
        ("tmin_F", [30], "degF"),
        ("temp", [31], "degC"),
    ],
)
def test_temperature_unit_is_inferred_from_header_or_values(header, values, unit):
    assert headers.classify_input(header) == "temperature"
    assert headers.infer_temperature_unit(header, np.array(values)) == unit


@pytest.mark.parametrize("header", ["Z+TMAXp3", "temp_days_over_30", "attempts", "ndvi_at_max"])
def test_index_or_count_is_not_a_temperature(header):
    assert headers.classify_input(header) == "other"


@pytest.mark.parametrize(
    ("header", "role"),
    [("NUTS2", "region"), ("adm_id", "region"), ("Año", "year"), ("hg/ha_yield", "yield")],
)
def test_usual_headers_match_their_role(header, role):
    assert headers.matches_role(header, role)
