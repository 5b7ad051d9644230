from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from fieldcast_edge.monitoring.prometheus import METRIC_DESCRIPTIONS
from tests.edge.daemon.helpers import HOUR


def scrape(gateway):
    """Return the values by (name without its prefix, *label values in order of label name)."""
    families = text_string_to_metric_families(gateway.create_client().get("/metrics").text)
    return {
        (name.removeprefix("fieldcast_"), *(labels[key] for key in sorted(labels))): value
        for family in families
        for name, labels, value, *_ in family.samples
    }


def test_metrics_have_the_values_of_the_readings_and_the_advice(gateway):
    metrics = scrape(gateway)
    assert metrics["daemon_up",] == 1
    assert metrics["problems", "error"] == 0
    assert metrics["zone_action", "wait", "orchard"] == 1
    assert metrics["zone_depletion_mm", "orchard"] == pytest.approx(8.2, abs=0.1)
    assert metrics["zone_refill_depletion_mm", "orchard"] == 40
    assert metrics["station_soil_moisture_ratio", "north"] == 0.2996
    assert metrics["station_air_temperature_celsius", "north"] == 20
    assert metrics["station_battery_percent", "north"] == 87


def test_silent_station_has_a_problem_and_no_current_values(gateway):
    gateway.advance(6 * HOUR)
    gateway.advance(60)
    metrics = scrape(gateway)
    assert ("station_soil_moisture_ratio", "north") not in metrics
    assert ("zone_depletion_mm", "orchard") not in metrics
    assert metrics["zone_action", "unknown", "orchard"] == 1
    assert any(key[:2] == ("problem", "station_silent") for key in metrics)


def test_every_metric_is_documented():
    text = (Path(__file__).parents[3] / "docs" / "metrics.md").read_text(encoding="utf-8")
    assert [name for name in METRIC_DESCRIPTIONS if f"`{name}`" not in text] == []
