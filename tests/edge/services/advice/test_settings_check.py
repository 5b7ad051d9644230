import re
from pathlib import Path

import pytest

from fieldcast_edge.services.advice.settings_check import (
    describe_pump,
    describe_refill,
    get_zone_warnings,
)
from tests.support.zones import ORCHARD, parse_config

DOCS_DIRECTORY = Path(__file__).parents[4] / "docs"
INDEX_ONLY = ORCHARD.replace("field_capacity = 0.", "index_field_capacity = ").replace(
    "refill_point = 0.", "index_refill_point = "
)


def describe_orchard(text):
    config = parse_config(text)
    return " ".join(describe_refill(config, config.zones["orchard"]))


def list_warnings(text):
    config = parse_config(text)
    return [
        warning for zone in config.zones.values() for warning in get_zone_warnings(config, zone)
    ]


@pytest.mark.parametrize("page", ["advice.md", "controllers.md", "farm.md"])
def test_documented_zones_have_no_warnings(page):
    text = (DOCS_DIRECTORY / page).read_text(encoding="utf-8")
    examples = re.findall(r"(?s)```toml\n(.*?)```", text)
    assert len(examples) >= 2
    assert [warning for example in examples for warning in list_warnings(example)] == []


def test_refill_is_described_in_minutes_and_litres():
    description = describe_orchard(ORCHARD + "area_m2 = 500")
    assert "192 min (32 mm, 16,000 litres), in 4 runs" in description
    assert "120 min (20 mm, 10,000 litres) in 24 hours" in description
    assert "32 litres per m2" in describe_orchard(ORCHARD)
    assert list_warnings(ORCHARD + "area_m2 = 500") == []


@pytest.mark.parametrize(
    ("config", "expected_text"),
    [
        ("[zones.orchard]", "until it has probes"),
        (ORCHARD + 'windows = ["05:00-05:20"]', "3.0 mm a day"),
        (ORCHARD + 'windows = ["05:00-05:02"]', "no watering window"),
        (ORCHARD.replace("= 10", "= 100") + "shortest_run_minutes = 30", "shortest run applies"),
        (INDEX_ONLY, "loam"),
    ],
)
def test_ineffective_settings_give_a_warning(config, expected_text):
    assert expected_text in " ".join(list_warnings(config))


@pytest.mark.parametrize(
    ("pump_keys", "window", "is_sufficient", "expected_load"),
    [
        # Each of the six zones needs 6 mm at 10 mm/h, or 36 minutes a day.
        ("", "00:00-06:00", True, "60%"),
        ("", "00:00-03:00", False, "120%"),
        ("max_zones = 2", "00:00-03:00", True, "60%"),
        ("max_litres_per_hour = 3500", "00:00-03:00", True, "40%"),
        ("rest_minutes = 30", "00:00-06:00", True, "90%"),
    ],
)
def test_pump_load_is_compared_with_summer_demand(pump_keys, window, is_sufficient, expected_load):
    zone = ORCHARD + f'pump = "well"\narea_m2 = 100\nwindows = ["{window}"]\n'
    zones = "".join(zone.replace("orchard", f"block{number}") for number in range(6))
    result, description = describe_pump(parse_config(f"[pumps.well]\n{pump_keys}\n{zones}"), "well")
    assert result == is_sufficient
    assert f"need {expected_load} of" in description
