"""The experiments. Each adds its figures, by name, to one dictionary."""

import json
import statistics
import time
from collections.abc import Callable, Collection

from benchmarks.gateway import farm, steady
from benchmarks.gateway.backlog import HOURS, ROUNDS, Trial, send_as_backlog, send_in_lockstep
from benchmarks.gateway.harness import Harness, Subject, make_marker_reading
from benchmarks.gateway.stations import StationSet
from fieldcast_edge.config.schema import GatewayConfig
from fieldcast_edge.core.times import SECONDS_PER_HOUR, get_hour_number

type Figures = dict[str, float]

STATION_COUNT, LARGE_STATION_COUNT, RATE = 200, 5000, 50
MIN_INTERVAL = GatewayConfig().min_interval
PROBE_NOISE = 0.001  # m3/m3; nearly every reading then differs from the last
_READINGS_PER_ROUND = 24  # readings from each station in a round: two hours of them


class Experiments:
    def __init__(self, harness: Harness, peers: Collection[str], quick: bool) -> None:
        self.harness, self.peers, self.quick = harness, peers, quick
        self.figures: Figures = {}
        self._end = get_hour_number(time.time()) - 1 - HOURS
        self._default_stations = StationSet(harness.tables, STATION_COUNT, self._end)
        self._large_stations: StationSet | None = None
        self._trials: dict[str, Trial] = {}
        self._throttled_trials: list[str] = []

    def measure_steady_rate(self) -> None:
        """Measure CPU, latency and memory at a fixed rate, over one full throttle interval."""
        harness, stations = (
            self.harness,
            StationSet(self.harness.tables, STATION_COUNT, get_hour_number(time.time()) - 1),
        )
        subjects = {
            "defaults": harness.create_daemon(stations),
            "every": harness.create_daemon(stations, 0),
        }
        subjects |= {
            name: self._get_peer_factory(name)(stations)
            for name in self._select_peers("plain", "node-red")
        }
        idle = harness.create_daemon(stations)
        for subject in (*subjects.values(), idle):
            subject.start()
        steady.send_at_fixed_rate([*subjects.values(), idle], RATE, 2 * STATION_COUNT / RATE)
        seconds = 12 if self.quick else MIN_INTERVAL
        before = {name: subject.get_cpu_seconds() for name, subject in subjects.items()}
        latencies = steady.send_at_fixed_rate(list(subjects.values()), RATE, seconds)
        for (name, subject), subject_latencies in zip(subjects.items(), latencies, strict=True):
            self.figures[f"steady {name}"] = (
                (subject.get_cpu_seconds() - before[name]) / seconds / RATE * 1e6
            )
            self.figures[f"memory {name}"] = subject.get_peak_mib()
            if name in ("every", "plain"):
                self.figures[f"delay {name}"] = (
                    statistics.median(latency.seconds for latency in subject_latencies) * 1e3
                )
            subject.process.stop()
        # The idle daemon has published its throttled forecasts by now.
        idle_start_cpu = idle.get_cpu_seconds()
        time.sleep(seconds)
        self.figures["idle"] = (idle.get_cpu_seconds() - idle_start_cpu) / seconds * 100
        idle.process.stop()

    def measure_farm(self) -> None:
        """Measure a fully configured farm beside forecasts alone, with steady and noisy probes."""
        harness, end = self.harness, get_hour_number(time.time()) - 1
        seconds = 12 if self.quick else MIN_INTERVAL
        for probes, noise in (("steady", 0), ("noisy", PROBE_NOISE)):
            stations = StationSet(harness.tables, STATION_COUNT, end, noise=noise)
            subjects = {
                "farm": harness.create_daemon(stations, 0, tables=farm.make_farm_config(stations)),
                "forecasts": harness.create_daemon(stations, 0),
            }
            if "plain" in self.peers:
                subjects["plain"] = harness.create_plain(stations)
            for subject in subjects.values():
                subject.start()
            weather = farm.make_weather_message(end)
            subjects["farm"].load.send(
                [(name, weather) for name in stations.names], kind=b"weather"
            )
            steady.send_at_fixed_rate(list(subjects.values()), RATE, 2 * STATION_COUNT / RATE)
            before = {name: subject.get_cpu_seconds() for name, subject in subjects.items()}
            latencies = steady.send_at_fixed_rate(list(subjects.values()), RATE, seconds)
            for (name, subject), samples in zip(subjects.items(), latencies, strict=True):
                cpu_seconds = subject.get_cpu_seconds() - before[name]
                self.figures[f"{probes} probes {name}"] = cpu_seconds / seconds / RATE * 1e6
                median_seconds = statistics.median(sample.seconds for sample in samples)
                self.figures[f"{probes} probes delay {name}"] = median_seconds * 1e3
                self.figures[f"{probes} probes memory {name}"] = subject.get_peak_mib()
            for name, subject in subjects.items():
                if name == "farm" and noise == 0:
                    idle_farm = subject
                else:
                    subject.process.stop()
            if noise == 0:
                # Advice repeats once a minute, so a shorter period would be misleading.
                idle_start_cpu = idle_farm.get_cpu_seconds()
                time.sleep(MIN_INTERVAL)
                idle_seconds = idle_farm.get_cpu_seconds() - idle_start_cpu
                self.figures["farm idle"] = idle_seconds / MIN_INTERVAL * 100
                idle_farm.process.stop()

    def measure_backlogs(self, rows: Collection[str]) -> None:
        """Measure CPU under a backlog. Rounds are interleaved, so noise affects all subjects."""
        harness, stations = self.harness, self._default_stations
        readings = stations.make_backlog(1 + ROUNDS * _READINGS_PER_ROUND)
        size = STATION_COUNT * _READINGS_PER_ROUND
        trials = self._trials
        if "backlog" in rows or "many" in rows:
            trials["backlog defaults"] = Trial(
                harness.create_daemon(stations), send_as_backlog, readings, STATION_COUNT, size
            )
            self._throttled_trials.append("backlog defaults")
        if "every" in rows or "many" in rows:
            trials["every every"] = Trial(
                harness.create_daemon(stations, 0),
                send_in_lockstep,
                readings,
                STATION_COUNT,
                size // 2,
            )
        for row, feed, name, warmup_count, count in (
            ("backlog", send_as_backlog, "plain", STATION_COUNT, size // 4),
            (
                "backlog",
                send_as_backlog,
                "node-red",
                size // 2,
                size * 3 // 4,
            ),  # the longer warm-up is for its JIT compiler
            ("backlog", send_as_backlog, "floor", STATION_COUNT, size),
            ("every", send_in_lockstep, "plain", STATION_COUNT, size // 4),
            ("every", send_in_lockstep, "keras", 10, 20),
        ):
            if row in rows and name in self.peers:
                trials[f"{row} {name}"] = Trial(
                    self._get_peer_factory(name)(stations), feed, readings, warmup_count, count
                )
        if "many" in rows:
            large_stations = self._get_large_station_set()
            readings = large_stations.make_backlog(1 + ROUNDS * _READINGS_PER_ROUND)
            trials["many defaults"] = Trial(
                harness.create_daemon(large_stations),
                send_as_backlog,
                readings,
                LARGE_STATION_COUNT,
                LARGE_STATION_COUNT * _READINGS_PER_ROUND,
            )
            # Twelve readings an hour, as with few stations: one in twelve opens a new hour.
            trials["many every"] = Trial(
                harness.create_daemon(large_stations, 0),
                send_in_lockstep,
                readings,
                LARGE_STATION_COUNT,
                LARGE_STATION_COUNT * 4,
            )
            self._throttled_trials.append("many defaults")
        for _ in range(ROUNDS):
            for trial in trials.values():
                trial.run_round()
        for name in trials.keys() - self._throttled_trials:
            self._record_trial(name)

    def finish_throttled_trials(self) -> None:
        """Record the trials whose forecasts may still have been throttled."""
        for name in self._throttled_trials:
            if not self.quick:
                self._trials[name].include_deferred_forecasts(MIN_INTERVAL)
            self._record_trial(name)

    def measure_hour_boundary(self) -> None:
        """Measure latency at a fixed rate while the daemon's clock crosses an hour boundary."""
        stations, margin_seconds = self._get_large_station_set(), 6
        boundary_time = (stations.end + 1) * SECONDS_PER_HOUR
        self.harness.get_state_directory(stations)
        clock_offset = boundary_time - 20 - margin_seconds - time.time()
        subject = self.harness.create_daemon(stations, 0, clock_offset=clock_offset)
        subject.start(make_marker_reading(time.time() + clock_offset))
        send_in_lockstep(
            subject,
            [
                stations.make_reading(index, boundary_time - 60)
                for index in range(LARGE_STATION_COUNT)
            ],
        )
        if (remaining := boundary_time - margin_seconds - time.time() - clock_offset) < 0:
            raise SystemExit(
                "The machine is too busy: the hour boundary passed during the warm-up."
            )
        time.sleep(remaining)
        [latencies] = steady.send_at_fixed_rate(
            [subject], 4 * RATE, 2 * margin_seconds, clock_offset
        )
        is_complete = len(latencies) == 4 * RATE * 2 * margin_seconds
        self.figures["hour before"] = (
            max(latency.seconds for latency in latencies if latency.sent_time < boundary_time - 1)
            * 1e3
        )
        after = (
            max(latency.seconds for latency in latencies if latency.sent_time >= boundary_time - 1)
            if is_complete
            else float("inf")
        )
        self.figures["hour after"] = after * 1e3
        subject.process.stop()

    def measure_startup(self) -> None:
        """Measure the time to the first forecast, with a year of stored history."""
        stations = StationSet(
            self.harness.tables, STATION_COUNT, get_hour_number(time.time()) - 1, hours=8760
        )
        subjects = {
            "daemon": self.harness.create_daemon(stations),
            "plain": self.harness.create_plain(stations, history=False),
        }
        startup_seconds: dict[str, list[float]] = {name: [] for name in subjects}
        for attempt in range(7):
            for name, subject in subjects.items():
                startup_seconds[name].append(
                    subject.start(
                        stations.make_reading(0, stations.end * SECONDS_PER_HOUR + 1 + attempt)
                    )
                )
                subject.process.stop()
        self.figures |= {
            f"start {name}": statistics.median(startup_seconds[name]) for name in startup_seconds
        }

    def measure_two_daemons(self) -> None:
        """Measure two daemons on one broker, each with half of the stations."""
        stations, broker = self._default_stations, self.harness.start_broker()
        readings = stations.make_backlog(1 + _READINGS_PER_ROUND)
        halves = [
            self.harness.create_daemon(
                stations,
                0,
                broker=broker,
                gateway=f'name = "half{half}"\nonly = {json.dumps(stations.names[half::2])}',
            )
            for half in (0, 1)
        ]
        for half in halves:
            half.process.start()
        send_in_lockstep(halves[0], readings[:STATION_COUNT])
        before = [half.get_cpu_seconds() for half in halves]
        for first in range(
            STATION_COUNT, len(readings), STATION_COUNT
        ):  # keeps both daemons in lockstep
            send_in_lockstep(halves[0], readings[first : first + STATION_COUNT])
        for index, half in enumerate(halves):
            cpu_seconds = half.get_cpu_seconds() - before[index]
            self.figures[f"split {index}"] = (
                cpu_seconds / (STATION_COUNT * _READINGS_PER_ROUND / 2) * 1e6
            )
            half.process.stop()
        self.figures["split answers"] = halves[0].load.forecast_counts["moisture"] / len(readings)

    def _record_trial(self, name: str) -> None:
        trial = self._trials[name]
        self.figures[name] = trial.microseconds
        self.figures[f"{name} forecasts"] = trial.forecasts_per_reading
        self.figures[f"{name} memory"] = trial.subject.get_peak_mib()
        trial.subject.process.stop()

    def _get_large_station_set(self) -> StationSet:
        self._large_stations = self._large_stations or StationSet(
            self.harness.tables, LARGE_STATION_COUNT, self._end
        )
        return self._large_stations

    def _select_peers(self, *names: str) -> list[str]:
        return [name for name in names if name in self.peers]

    def _get_peer_factory(self, name: str) -> Callable[[StationSet], Subject]:
        return getattr(self.harness, "create_" + name.replace("-", "_"))
