"""Faults of probes, gauges and valves, with the real model and sensor checks."""

from math import sin, tau

import pytest

from fieldcast_edge.services.advice.requests import PauseRequest, ResumeRequest, WateredRequest
from tests.support.zones import DAY, HOUR, ORCHARD, SITE, VALVE, get_decision, get_weather

TWO_PROBES = ORCHARD.replace("20 }]", '20 }, { station = "south", depth_cm = 20 }]')


class Field:
    """A bucket of soil under the orchard's valve, which a test can distort the readings of."""

    def __init__(self, gateway, moisture, daily_drying=0.0125):
        self.gateway, self.moisture, self.daily_drying = gateway, moisture, daily_drying
        self.applied_mm, self._run_count = 0.0, 0

    def simulate(self, hours, distort=None, efficiency=1.0, step_hours=2, **values):
        """Send readings, and follow the advice. `distort` maps (moisture, hour) to the reading."""
        gateway = self.gateway
        for hour in range(0, hours, step_hours):
            gateway.now += step_hours * HOUR
            self.moisture = min(self.moisture, 0.32) - self.daily_drying * step_hours / 24
            reading = self.moisture if distort is None else distort(self.moisture, hour)
            swing = 0.003 * sin(tau * gateway.now / DAY)
            gateway.send_reading(reading + swing, **(get_weather(gateway.now) | values))
            for run in gateway.list_runs()[self._run_count :]:
                self._run_count += 1
                self.applied_mm += run["mm"]
                self.moisture += efficiency * run["mm"] / 400
        return gateway.advice


@pytest.fixture
def start_field(start_gateway):
    def create_field(moisture, config=ORCHARD, drying=None, **options):
        return Field(
            start_gateway(SITE + config, drying=drying, max_tick_interval=DAY), moisture, **options
        )

    return create_field


def test_working_zone_has_no_problem(start_field):
    field = start_field(0.29)
    field.simulate(20 * 24)
    assert field.applied_mm == pytest.approx(100, abs=30)
    assert not any(advice["flags"] for advice in field.gateway.list_advice()[5:])


def test_probe_out_of_the_soil_stays_faulty_until_it_returns(start_field):
    field = start_field(0.29, daily_drying=0)
    field.simulate(24)
    field.simulate(24, lambda *_: 0.05)
    field.gateway.kill_and_restart()
    advice = field.simulate(30 * 24, lambda *_: 0.05, step_hours=6)
    assert (advice["action"], field.applied_mm) == ("unknown", 0)
    assert "moisture_jumping" in field.gateway.get_problem_codes()
    assert get_decision(field.simulate(8)) == ("wait", "moist", 0)


@pytest.mark.parametrize("root_depth_cm", [40, 80])
def test_water_without_a_response_is_bounded_until_resume(start_field, root_depth_cm):
    field = start_field(0.20, ORCHARD.replace("cm = 40", f"cm = {root_depth_cm}"), daily_drying=0)
    field.simulate(5 * 24, efficiency=0)
    field.gateway.kill_and_restart()
    advice = field.simulate(12 * 24, efficiency=0, step_hours=3)
    assert get_decision(advice) == ("unknown", "no_response", 0)
    assert field.applied_mm == pytest.approx(1.5 * root_depth_cm)
    assert "no_response" in field.gateway.get_problem_codes()
    assert field.gateway.submit(ResumeRequest(zone="orchard"))["action"] == "water"


def test_no_response_clears_when_the_probe_rises(start_field):
    field = start_field(0.20, daily_drying=0.002)
    assert field.simulate(5 * 24, efficiency=0)["cause"] == "no_response"
    field.moisture = 0.30
    assert get_decision(field.simulate(6)) == ("wait", "moist", 0)
    assert field.gateway.get_problem_codes() == set()


def test_ending_a_pause_does_not_renew_the_budget(start_field):
    field = start_field(0.20, daily_drying=0)
    field.simulate(30, efficiency=0)
    field.gateway.submit(PauseRequest(zone="orchard"))
    field.gateway.submit(ResumeRequest(zone="orchard"))
    field.simulate(5 * 24, efficiency=0)
    assert field.applied_mm == pytest.approx(60)


def test_valve_that_only_matches_the_demand_is_not_locked_out(start_field):
    config = ORCHARD.replace("= 10", "= 0.3") + "soak_minutes = 0\ndaily_limit_minutes = 1440"
    field = start_field(0.215, config, daily_drying=0)
    assert field.simulate(20 * 24, efficiency=0)["cause"] == "no_response"
    field.daily_drying, applied_mm = 0.0125, field.applied_mm
    field.simulate(3 * 24, efficiency=0)
    assert field.applied_mm > applied_mm


def test_probe_that_does_not_respond_is_excluded_when_another_does(start_gateway):
    gateway, moisture, run_count = start_gateway(TWO_PROBES), 0.21, 0
    for _ in range(6 * 12):
        gateway.now += 2 * HOUR
        gateway.send_reading(0.10, "south")
        advice = gateway.send_reading(moisture)
        for run in gateway.list_runs()[run_count:]:
            moisture, run_count = min(moisture + run["mm"] / 400, 0.32), run_count + 1
    assert sum(run["mm"] for run in gateway.list_runs()) <= 70
    assert get_decision(advice) == ("wait", "moist", 0)
    assert "did not respond" in advice["probes"][1]["fault"]


def test_single_low_reading_does_not_start_a_run(start_gateway):
    gateway = start_gateway(drying=None)
    for moisture in [0.285] * 6 + [0.218] + [0.285] * 6:
        gateway.now += 600
        gateway.send_reading(moisture)
    assert gateway.list_runs() == []
    assert "confirming" in {advice["cause"] for advice in gateway.list_advice()}


def test_very_dry_first_reading_needs_a_second(start_gateway):
    gateway = start_gateway()
    assert gateway.send_reading(0.1)["cause"] == "confirming"
    gateway.now += 1
    assert gateway.send_reading(0.1)["action"] == "water"


@pytest.mark.parametrize(
    ("key", "expected_code"),
    [("rain", "rain_gauge_stuck"), ("irrigation", "irrigation_meter_stuck")],
)
def test_stuck_gauge_is_reported_and_does_not_prevent_irrigation(start_field, key, expected_code):
    field = start_field(0.25)
    field.simulate(24, step_hours=1)
    field.simulate(10 * 24, step_hours=1, **{key: 8})
    assert expected_code in field.gateway.get_problem_codes()
    assert field.moisture > 0.21
    field.simulate(5 * 24, step_hours=1)
    assert not any(code.endswith("stuck") for code in field.gateway.get_problem_codes())


@pytest.mark.parametrize(
    ("extra_config", "values", "depth_cm", "is_reported"),
    [
        ("", {}, 20, True),
        ("", {"air_temperature": 0.5}, 20, False),  # snow
        ("covered = true", {}, 20, False),
        ("", {}, 60, False),  # the soil above the probe absorbs it
    ],
)
def test_rain_that_no_probe_detects_is_reported(
    start_field, extra_config, values, depth_cm, is_reported
):
    config = ORCHARD.replace("cm = 40", "cm = 80").replace("cm = 20", f"cm = {depth_cm}")
    field = start_field(0.26, config + extra_config, daily_drying=0.002)
    field.simulate(3 * 24)
    field.simulate(6, rain=14, **values)
    field.simulate(24)
    assert ("rain_not_detected" in field.gateway.get_problem_codes()) == is_reported


@pytest.mark.parametrize(
    ("config", "is_reported"),
    [
        (ORCHARD, True),
        (ORCHARD.replace("cm = 20", "cm = 3"), False),
        (
            ORCHARD.replace(
                "rate_mm_per_hour = 10",
                "emitters = 100\nemitter_litres_per_hour = 4\narea_m2 = 200\nwetted_fraction = 0.3",
            ),
            False,
        ),
    ],
    ids=["sprinkler", "shallow probe", "drip"],
)
def test_fast_drying_is_reported_without_stopping_irrigation(start_field, config, is_reported):
    field = start_field(0.29, config, daily_drying=0)
    field.simulate(3 * 24)
    field.daily_drying = 0.1
    field.simulate(36, efficiency=0)
    assert ("probe_drying_too_fast" in field.gateway.get_problem_codes()) == is_reported
    assert field.applied_mm > 0


def test_drainage_above_field_capacity_is_not_reported(start_field):
    field = start_field(0.31, daily_drying=0.002)
    field.simulate(3 * 24)
    field.simulate(4 * 24, lambda moisture, hour: moisture + 0.15 * 0.9**hour)
    assert field.gateway.get_problem_codes() <= {"field_capacity_mismatch"}


@pytest.mark.parametrize("daily_drift", [0.0125, 0.02])
def test_upward_drift_is_reported(start_field, daily_drift):
    field = start_field(0.30)
    field.simulate(8 * 24, lambda moisture, hour: moisture + daily_drift * hour / 24, step_hours=1)
    assert "probe_not_drying" in field.gateway.get_problem_codes()


def test_blocked_gauge_is_reported_where_the_valve_reports(start_field):
    field = start_field(0.26, VALVE + ORCHARD, daily_drying=0.002)
    field.simulate(3 * 24, step_hours=1)
    field.moisture += 0.05
    field.simulate(6, step_hours=1)
    assert field.gateway.get_problem_codes() == {"water_not_recorded"}
    field.simulate(1, step_hours=1, rain=1)
    field.simulate(24, step_hours=1)
    assert field.gateway.get_problem_codes() == set()


def test_valve_that_misses_runs_is_reported_until_it_reports(start_field):
    field = start_field(0.20, VALVE + ORCHARD, daily_drying=0.002)
    advice = field.simulate(8, efficiency=0)
    assert "Zone orchard: the valve did not report the last 2 advised runs" in advice["flags"]
    field.simulate(10 * 24, efficiency=0, step_hours=3)
    assert "valve_silent" in field.gateway.get_problem_codes()
    field.gateway.send_valve_report(False, 60)
    assert "valve_silent" not in field.gateway.get_problem_codes()


def test_irrigation_of_one_zone_is_not_credited_to_another_with_the_same_probe(start_gateway):
    gateway = start_gateway(ORCHARD + ORCHARD.replace("orchard", "block6"))
    gateway.send_reading(0.24)
    gateway.submit(WateredRequest(zone="block6", time=gateway.now, seconds=2 * HOUR))
    gateway.now += 60
    gateway.send_reading(0.239)
    depletions = [gateway.get_advice(zone)["depletion_mm"] for zone in ("orchard", "block6")]
    assert depletions == [32.4, 12.4]
    station = gateway.replay.daemon.state.get_station("north")
    assert not (gateway.replay.daemon.state.view.get_window(station).values[-1] > 0).any()


def test_downward_drift_is_reported_without_stopping_irrigation(start_field):
    field = start_field(0.26)
    field.simulate(12 * 24, lambda moisture, hour: moisture - 0.015 * hour / 24)
    assert any(
        advice["action"] == "water"
        and "more water than the crop can use" in " ".join(advice["flags"])
        for advice in field.gateway.list_advice()
    )


def test_tensiometer_that_loses_its_water_is_reported_without_weather(start_gateway):
    gateway = start_gateway(SITE + ORCHARD + "field_capacity_kpa = 15\nrefill_point_kpa = 60")
    for tension in [45] * 8 + [1] * 40:
        gateway.now += 3 * HOUR
        gateway.send_reading(soil_tension=tension)
    assert "probe_not_drying" in gateway.get_problem_codes()


@pytest.mark.parametrize("station", ["north", "mast"])
def test_stuck_gauge_is_attributed_to_the_station_that_has_it(start_gateway, station):
    gateway = start_gateway(ORCHARD + 'weather_from = "mast"')
    for _ in range(15):
        gateway.now += HOUR
        gateway.send_reading(station=station, rain=8)
        advice = gateway.send_reading(0.3)
    assert any(flag.startswith(f"Station {station}: the rain gauge") for flag in advice["flags"])
