import re

import pytest

from fieldcast_edge.errors import FieldcastError
from tests.support.zones import ORCHARD, parse_config

DRIP = "emitters = 10\nemitter_litres_per_hour = 2\nwetted_fraction = 0.5\n"


def test_zones_inherit_override_and_remove_defaults():
    zones = parse_config(
        f'[pumps.well]\n[zone_defaults]\nsoil = "loam"\npump = "well"\narea_m2 = 10\n{DRIP}'
        '[zones.a]\n[zones.b]\nsoil = "sand"\npump = ""\nrate_mm_per_hour = 7'
    ).zones
    assert [(zone.soil, zone.pump, zone.mm_per_hour) for zone in zones.values()] == [
        ("loam", "well", 4),
        ("sand", None, 7),
    ]


def test_multi_depth_probe_expands_to_stations_with_the_zones_weather():
    config = parse_config(
        '[stations.b-30]\nweather_from = "other"\n[zones.a]\nweather_from = "mast"\n'
        'probes = [{ station = "b", depths_cm = [7.5, 30], soil = "clay" }, "c"]'
    )
    probes = [(probe.station, probe.depth_cm, probe.soil) for probe in config.zones["a"].probes]
    assert probes == [("b-7.5", 7.5, "clay"), ("b-30", 30, "clay"), ("c", None, None)]
    sources = {name: station.weather_from for name, station in config.stations.items()}
    assert sources == {"b-7.5": "mast", "b-30": "other", "c": "mast", "mast": None}


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        ('[zone_defaults]\nsoils = "loam"', "Did you mean 'soil'"),
        ("zone_defaults = 3", "must be a table"),
        ('[zones.a]\nprobes = [{ station = "b", depths_cm = 30 }]', "list of numbers"),
        ('[pumps.well]\n[zones.a]\npump = "wel"', "Did you mean 'well'"),
        ('[pumps.p]\nmax_litres_per_hour = 500\n[zones.a]\npump = "p"', "area_m2"),
        (f'[pumps.p]\nmax_litres_per_hour = 500\n{ORCHARD}pump = "p"\narea_m2 = 60', "600 litres"),
        ('[zones.a]\nwindows = ["sunset-sunrise"]', "latitude"),
        ('[zones.a]\nweekdays = ["weekend"]', "weekend"),
        ('[zones.a]\ncrop = "apples"', "Did you mean 'apple'"),
        ('[zones.a]\nseason_start = "15-04"', "04-15"),
        ("[zones.a]\nfield_capacity_kpa = 60\nrefill_point_kpa = 15", "must be above"),
    ],
)
def test_error_reports_the_remedy(text, expected_text):
    with pytest.raises(FieldcastError, match=re.escape(expected_text)):
        parse_config(text)
