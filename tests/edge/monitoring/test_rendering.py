from datetime import UTC
from xml.etree import ElementTree

import numpy as np
import pytest
from msgspec.structs import replace

from fieldcast_edge.core.forecast import Forecast
from fieldcast_edge.core.problems import Problem
from fieldcast_edge.core.retention import tension_to_index
from fieldcast_edge.gateway.health import StationHealth, TaskHealth
from fieldcast_edge.monitoring.charts import Chart, Series
from fieldcast_edge.monitoring.display_units import INDEX, METRIC, TENSION, VOLUMETRIC
from fieldcast_edge.monitoring.formatting import classify_zone
from fieldcast_edge.monitoring.html_page import render_html
from fieldcast_edge.monitoring.overview import Overview
from fieldcast_edge.monitoring.status_charts import CHART_HISTORY_HOURS
from fieldcast_edge.monitoring.svg_chart import render_chart
from fieldcast_edge.monitoring.terminal import render_text
from fieldcast_edge.services.advice.payload import Advice
from tests.edge.histories import MIDSUMMER_HOUR

NOW = "2024-06-21T00:00:00Z"
UNSAFE_TEXT = "<script>\x1b[2J"


def make_chart(recent_moisture, thresholds, unit=VOLUMETRIC):
    moisture = np.full(CHART_HISTORY_HOURS, np.nan, np.float32)
    moisture[-len(recent_moisture) :] = recent_moisture
    forecast = Forecast(
        station="north",
        task="moisture",
        origin=MIDSUMMER_HOUR,
        last_reading_time=0,
        latest_value=moisture[-1],
        bands=np.full((3, 72), 0.2, np.float32),
        unit="m3/m3",
        model_id="moisture-1",
    )
    series = Series(label=UNSAFE_TEXT, observed=moisture, forecast=forecast, thresholds=thresholds)
    return Chart(
        title="Soil moisture",
        unit=unit,
        start_hour=MIDSUMMER_HOUR + 1 - CHART_HISTORY_HOURS,
        series=[series],
        water={"rain": np.zeros(CHART_HISTORY_HOURS, np.float32)},
        is_inverted=unit.is_tension,
    )


def make_overview():
    advice = Advice(
        zone="orchard",
        id="1",
        action="water",
        seconds=900,
        mm=2.5,
        reason=UNSAFE_TEXT,
        cause="dry",
        issued=NOW,
        valid_until=NOW,
    )
    station = StationHealth(
        station="north",
        issued=NOW,
        last_heard="2024-06-20T21:00:00Z",
        battery=UNSAFE_TEXT,
        rejected={},
        moisture=TaskHealth(
            model="moisture-1", measured=NOW, status="stuck", reason=UNSAFE_TEXT, skill=None
        ),
    )
    return Overview(
        gateway="main",
        issued=NOW,
        running=True,
        ok=False,
        attention=[UNSAFE_TEXT],
        problem_details=[
            Problem(
                code="x",
                severity="error",
                subject_type="device",
                subject=UNSAFE_TEXT,
                message=UNSAFE_TEXT,
                remedy=UNSAFE_TEXT,
            )
        ],
        health=None,
        zones={"orchard": advice},
        stations={"north": station},
    )


def test_device_text_is_escaped_in_html_and_terminal_output():
    charts = {"orchard": [make_chart([0.2], {})]}
    assert "<script" not in render_html(make_overview(), charts, UTC)
    assert "\x1b" not in render_text(make_overview(), charts, UTC)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("render", [render_html, render_text])
@pytest.mark.parametrize("moisture", [[np.nan], [0.2], [0.0, np.nan, 1.0]])
def test_chart_renders_with_minimal_history(render, moisture):
    charts = {"orchard": [make_chart(moisture, {"refill point": 0.2})]}
    output = render(make_overview(), charts, UTC)
    assert "water for 15 min (2.5 mm)" in output
    assert "3 h ago" in output
    assert "refill point 0.20" in output
    assert "nan" not in output


@pytest.mark.parametrize("render", [render_html, render_text])
@pytest.mark.parametrize(
    ("unit", "value", "expected"),
    [(INDEX, 0.36, "36 % index"), (TENSION, tension_to_index(60.0), "60 kPa")],
)
def test_moisture_is_shown_in_the_unit_of_the_configuration(render, unit, value, expected):
    output = render(
        make_overview(), {"orchard": [make_chart([value], {"refill point": value}, unit)]}, UTC
    )
    assert expected in output
    assert f"refill point {expected[:2]}" in output


@pytest.mark.parametrize("unit", [VOLUMETRIC, TENSION])
def test_svg_line_splits_at_a_gap_and_draws_wetter_soil_higher(unit):
    chart = make_chart([0.5, *[np.nan] * 20, 0.46, 0.44], {"refill point": 0.45}, unit)
    figure = ElementTree.fromstring(render_chart(chart, UTC, METRIC.depth).replace("\x1b", ""))
    _, last_segment = figure.findall(".//*[@class='observed series-0']")
    points = last_segment.get("points").split()
    *_, wetter_y, drier_y = (float(point.split(",")[1]) for point in points)
    threshold_path = figure.find(".//path[@class='threshold refill-point']").get("d")
    threshold_y = float(threshold_path.split(",")[1].split("H")[0])
    assert wetter_y < threshold_y < drier_y  # SVG's y axis points down


@pytest.mark.parametrize("action", ["water", "wait", "unknown"])
def test_zone_below_its_refill_point_is_dry_whatever_its_action(action):
    advice = replace(make_overview().zones["orchard"], action=action, refill_at_mm=40)
    assert classify_zone(replace(advice, depletion_mm=40)) == "dry"
    assert classify_zone(replace(advice, depletion_mm=None)) == "unknown"
    assert classify_zone(replace(advice, depletion_mm=5, flags=("a fault",))) != "ok"
