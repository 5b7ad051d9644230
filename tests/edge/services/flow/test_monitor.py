"""Metering and flow faults, with readings that pass through a replayed daemon."""

from types import SimpleNamespace

import pytest

from fieldcast_edge.core.times import get_hour_number
from fieldcast_edge.services.flow.monitor import FlowMonitor, RunPeriod
from tests.support.zones import HOUR, ORCHARD, START, VALVE


class MeterSimulation:
    """A meter that reports every 5 minutes, and a monitor with the runs that pass it."""

    def __init__(self, gateway, key):
        self.gateway, self.key = gateway, key
        self.runs, self.flows, self.problems = [], [], []
        self.leak_flow, self.counter, self.is_silent = 0, 50_000.0, False
        self.restart_monitor()
        self.advance(600)

    def restart_monitor(self):
        host = SimpleNamespace(
            config=SimpleNamespace(zones={"a", "b"}),
            records=self.gateway.records,
            get_readings=self.get_readings,
            report_problems=lambda key, problems: setattr(self, "problems", problems),
        )
        self.monitor = FlowMonitor(host)

    @property
    def codes(self):
        return [f"{problem.subject} {problem.code}" for problem in self.problems]

    def get_readings(self, station, start, end):
        history = self.gateway.replay.daemon.state.get_station(station)
        hours = range(get_hour_number(max(start, START)), get_hour_number(end) + 1)
        return [r for hour in hours for r in history.get_readings(hour) if start <= r.time <= end]

    def add_run(self, zone, flow, delay=70, seconds=1800, slack=0, nominal_flow=None):
        start = self.gateway.now + delay
        nominal_litres = nominal_flow and nominal_flow * seconds / HOUR
        self.runs.append(
            RunPeriod(
                zone=zone,
                start=start,
                end=start + seconds + slack,
                seconds=seconds,
                nominal_litres=nominal_litres,
            )
        )
        self.flows.append((start, start + seconds, flow))

    def advance(self, seconds):
        """Return the (zone, litres) of the runs that are metered meanwhile."""
        metered_runs = []
        for _ in range(seconds // 300):
            now = self.gateway.now = self.gateway.now + 300
            litres = self.leak_flow * 300 / HOUR + sum(
                flow * max(min(end, now) - max(start, now - 300), 0) / HOUR
                for start, end, flow in self.flows
            )
            self.counter += litres
            rate = self.leak_flow + sum(
                flow for start, end, flow in self.flows if start <= now < end
            )
            value = {"flow_counter": self.counter, "flow_volume": litres, "flow_rate": rate}[
                self.key
            ]
            if not self.is_silent:
                self.gateway.publish("fieldcast/meter/reading", {"time": now, self.key: value})
            metered_runs += self.monitor.update("meter", self.runs, now)
        return [(run.zone, round(run.litres)) for run in metered_runs]

    def irrigate(self, flow, **options):
        self.add_run("a", flow, **options)
        return self.advance(HOUR)


@pytest.fixture
def meter(start_gateway, request):
    return MeterSimulation(
        start_gateway("", drying=None), getattr(request, "param", "flow_counter")
    )


each_form = pytest.mark.parametrize(
    "meter", ["flow_counter", "flow_volume", "flow_rate"], indirect=True
)


@each_form
@pytest.mark.parametrize("slack", [0, 300], ids=["reporting valve", "silent valve"])
def test_run_is_metered_once(meter, slack):
    assert meter.irrigate(2000, slack=slack) == [("a", 1000)]
    meter.restart_monitor()
    assert (meter.advance(HOUR), meter.codes) == ([], [])


@each_form
def test_concurrent_runs_share_the_volume_by_expected_flow(meter):
    meter.add_run("a", 3000, nominal_flow=3000)
    meter.add_run("b", 1000, delay=670, nominal_flow=1000)
    assert meter.advance(HOUR) == [("a", 1500), ("b", 500)]


@each_form
def test_dead_zone_after_a_working_one_is_metered_at_zero(meter):
    meter.add_run("a", 2000)
    meter.add_run("b", 0, delay=1870)
    assert dict(meter.advance(2 * HOUR))["b"] == 0
    assert meter.codes == ["b no_flow"]


def test_zero_runs_are_counted_across_a_restart_until_cleared(meter):
    meter.irrigate(0)
    meter.restart_monitor()
    assert meter.irrigate(0) == [("a", 0)]
    assert meter.monitor.get_zero_run_count("meter", "a") == 2
    meter.monitor.clear_faults("meter", "a")
    assert (meter.monitor.get_zero_run_count("meter", "a"), meter.codes) == (0, [])


@pytest.mark.parametrize(
    ("flow", "codes"), [(1400, ["a low_flow"]), (2200, []), (2700, ["a high_flow"])]
)
def test_flow_is_compared_with_the_learned_one(meter, flow, codes):
    for usual_flow in (1950, 2000, 2050):
        meter.irrigate(usual_flow)
    assert meter.monitor.get_usual_flow("meter", "a") == pytest.approx(2000)
    for _ in range(5):  # a lasting fault is not learned as usual
        assert meter.irrigate(flow) == [("a", flow // 2)]
    assert meter.codes == codes
    meter.irrigate(2000)
    assert meter.codes == []


@each_form
def test_flow_with_closed_valves_is_reported_until_it_stops(meter):
    meter.leak_flow = 60
    meter.advance(1800)
    assert meter.codes == ["meter flow_while_closed"]
    meter.leak_flow = 0
    meter.advance(1800)
    assert meter.codes == []


def test_leak_outlasts_a_silent_meter_until_cleared(meter):
    meter.leak_flow = 400
    meter.advance(1800)
    meter.is_silent = True
    meter.advance(4 * HOUR)
    assert meter.codes == ["meter flow_while_closed"]
    meter.monitor.clear_faults("meter", "a")
    meter.restart_monitor()
    assert (meter.advance(HOUR), meter.codes) == ([], [])


def test_open_valve_without_planned_duration_is_no_leak(meter):
    meter.add_run("a", 2000, seconds=0, slack=2 * HOUR)
    meter.leak_flow = 2000
    assert (meter.advance(HOUR), meter.codes) == ([], [])


def test_counter_reset_keeps_the_timed_estimate(meter):
    meter.add_run("a", 2000)
    meter.advance(900)
    meter.counter = 0
    assert (meter.advance(HOUR), meter.codes) == ([], [])


def test_silent_meter_is_reported_and_keeps_the_timed_estimate(meter):
    meter.is_silent = True
    assert meter.irrigate(2000) + meter.advance(2 * HOUR) == []
    assert meter.codes == ["meter meter_silent"]
    meter.is_silent = False
    assert (meter.advance(HOUR), meter.codes) == ([], [])


def test_two_runs_metered_at_zero_make_the_advice_unknown(start_gateway):
    gateway = start_gateway(ORCHARD + 'meter = "meter"\narea_m2 = 100\n' + VALVE)
    for _ in range(5 * 6):
        gateway.send_reading(station="meter", flow_counter=1000)
        advice = gateway.send_reading(0.2)
        if advice["action"] == "water":
            gateway.send_valve_report(True, advice["seconds"])
            for _ in range(advice["seconds"] // 600):
                gateway.advance(600)
                gateway.send_reading(station="meter", flow_counter=1000)
            gateway.send_valve_report(False, advice["seconds"])
        gateway.advance(600)
    assert len(gateway.list_runs()) == 2
    assert gateway.advice["action"] == "unknown"
    assert any("no flow" in flag for flag in gateway.advice["flags"])
