import re

import pytest

from fieldcast_edge.errors import FieldcastError
from tests.support.zones import parse_config


def parse_zone(keys):
    return parse_config(f"[zones.orchard]\n{keys}").zones["orchard"]


@pytest.mark.parametrize(
    ("keys", "expected_text"),
    [
        ("field_capacity = 32\nrefill_point = 22", "write 0.32"),
        ("field_capacity = 0.22\nrefill_point = 0.32", "(0.32) must be below"),
        ("field_capacity = 0.3", "set both"),
        ('soil = "sand"\nrefill_point = 0.2', "must be below"),
        ("index_field_capacity = 0.7\nindex_refill_point = 0.4", "from 0 to 100"),
        ("root_depth_cm = 0.4", "metres"),
        ("rate_mm_per_hour = nan", "rate_mm_per_hour"),
        ("rate_mm_per_hour = 5\nemitters = 10", "not both"),
        ("emitters = 10\nemitter_litres_per_hour = 2\narea_m2 = 9", "wetted_fraction"),
        ("shortest_run_minutes = 90", "longest_run_minutes = 60 is below"),
        ('windows = ["5am-8am"]', "21:00-05:00"),
        ('windows = ["25:00-26:00"]', "25:00"),
        ('probes = [{ station = "a" }, { station = "a" }]', "twice"),
        ('probes = [{ station = "a/#" }]', "not a valid name"),
    ],
)
def test_error_reports_the_zone_and_the_cause(keys, expected_text):
    with pytest.raises(FieldcastError, match=f"orchard.*{re.escape(expected_text)}"):
        parse_zone(keys)


def test_field_capacity_scales_the_refill_point_of_the_texture():
    assert parse_zone('soil = "loam"').volumetric_points == pytest.approx((0.28, 0.21))
    measured = parse_zone('soil = "loam"\nfield_capacity = 0.2')
    assert measured.volumetric_points == pytest.approx((0.2, 0.15))
