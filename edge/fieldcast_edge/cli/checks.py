"""The checks that `fieldcast-edge check` runs."""

import contextlib
import os
import time
from collections.abc import Iterator
from math import inf
from pathlib import Path
from typing import Literal, NamedTuple

from fieldcast_edge.config.schema import MAIN_BROKER, Config
from fieldcast_edge.core.tasks import FORECAST_TASKS
from fieldcast_edge.core.util import clock_monitor
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.gateway.model_registry import ModelRegistry
from fieldcast_edge.gateway.state import GatewayState, open_read_only
from fieldcast_edge.mqtt.connection import NetworkTransport
from fieldcast_edge.services.advice.probes import describe_missing_thresholds, get_soil_layer
from fieldcast_edge.services.advice.settings_check import (
    describe_pump,
    describe_refill,
    get_zone_warnings,
)
from fieldcast_edge.services.weather.poller import get_polling_warnings
from fieldcast_edge.sources.router import MessageRouter
from fieldcast_edge.storage.database import DATABASE_FILE_NAME

CONNECT_TIMEOUT_SECONDS = 8.0


class CheckResult(NamedTuple):
    """The outcome of one check.

    An error prevents the daemon from starting or working. A warning may be temporary or intended.
    A problem is an entry of the gateway's problem list, such as a silent probe: it says nothing
    about whether this configuration is fit to run. `message` can have several lines.
    """

    level: Literal["ok", "warning", "error", "problem"]
    message: str


def run_checks(config: Config, check_brokers: bool = True) -> Iterator[CheckResult]:
    """Yield the results of all checks. With `check_brokers` False, no connection is made."""
    checks = [_check_sources, _check_models, _check_state, _check_clock, _check_zones]
    if check_brokers:
        checks.append(_check_brokers)
    for check in checks:
        try:
            yield from check(config)
        except FieldcastError as error:
            yield CheckResult("error", str(error))


def _check_sources(config: Config) -> Iterator[CheckResult]:
    router = MessageRouter(config)
    for name in config.all_brokers:
        broker = "the main broker" if name == MAIN_BROKER else name
        filters = ", ".join(router.get_topic_filters(name))
        yield CheckResult("ok", f"subscriptions on {broker}: {filters}")
    for warning in (*router.get_warnings(), *get_polling_warnings(config)):
        yield CheckResult("warning", warning)


def _check_models(config: Config) -> Iterator[CheckResult]:
    registry = ModelRegistry(Path(config.gateway.models), config.gateway.runtime)
    registry.refresh()
    for error in registry.load_errors.values():
        yield CheckResult("error", error)
    for name, model_id in registry.get_model_ids().items():
        yield CheckResult("ok", f"model {name}: {model_id}, verified on its check input")
    models = (registry.get_model(task) for task in FORECAST_TASKS)
    if config.site.latitude is None and any(
        model is not None and model.manifest.training.latitude is None for model in models
    ):
        yield CheckResult(
            "warning", "[site] has no latitude and longitude, which forecasts need for the sun"
        )


def _check_state(config: Config) -> Iterator[CheckResult]:
    directory = Path(config.gateway.state)
    existing_ancestor = next(path for path in (directory, *directory.parents) if path.exists())
    if not (existing_ancestor.is_dir() and os.access(existing_ancestor, os.W_OK)):
        yield CheckResult("error", f"{directory} is not writable by this user")
    elif not (directory / DATABASE_FILE_NAME).exists():
        yield CheckResult("ok", f"history will be stored in {directory}")
    else:
        with open_read_only(config) as state:
            station_count = len(state.list_stations())
            status = "running" if state.daemon_running else "not running"
            yield CheckResult(
                "ok", f"{directory}: {station_count} station(s); the daemon is {status}"
            )
            yield from _check_probe_units(state)
            for problem in state.health.get_problems(
                time.time(), daemon_running=state.daemon_running
            ):
                if problem.code != "daemon_not_running":
                    yield CheckResult("problem", f"{problem.summary}\n{problem.remedy}")


def _check_probe_units(state: GatewayState) -> Iterator[CheckResult]:
    """Check that each zone has thresholds in the unit that its probes actually report."""
    for name, zone in state.config.zones.items():
        for probe in zone.probes:
            station = state.view.find_station(probe.station)
            if station is None or station.metadata.last_moisture_time == -inf:
                continue
            station.aggregate_changed_hours()
            unit = station.metadata.current_moisture_unit.label
            if get_soil_layer(zone, probe, unit) is None:
                cause = describe_missing_thresholds(unit)
                yield CheckResult("error", f"zone {name}, probe {probe.station}: {cause}")


def _check_clock(config: Config) -> Iterator[CheckResult]:
    if time_source := clock_monitor.get_time_source():
        yield CheckResult("ok", f"the clock's time source is {time_source}")
    elif config.site.trust_clock:
        yield CheckResult("ok", "the clock is trusted because trust_clock = true")
    else:
        yield CheckResult(
            "warning",
            "the clock has neither NTP nor a hardware clock, so advice will be unknown. "
            "If it is synchronized another way, set trust_clock = true under [site]",
        )


def _check_zones(config: Config) -> Iterator[CheckResult]:
    for name, zone in config.zones.items():
        if lines := describe_refill(config, zone):
            yield CheckResult("ok", f"zone {name}: " + "\n".join(lines))
        for warning in get_zone_warnings(config, zone):
            yield CheckResult("warning", f"zone {name}: {warning}")
    for name in config.pumps:
        is_sufficient, description = describe_pump(config, name)
        yield CheckResult("ok" if is_sufficient else "warning", f"pump {name}: {description}")


def _check_brokers(config: Config) -> Iterator[CheckResult]:
    with contextlib.closing(NetworkTransport()) as transport:
        for name, settings in config.all_brokers.items():
            with contextlib.closing(transport.create_connection(name, settings)) as connection:
                deadline = time.monotonic() + CONNECT_TIMEOUT_SECONDS
                while not (connection.online or connection.error) and time.monotonic() < deadline:
                    transport.poll([connection], timeout=0.1)
                if connection.online:
                    yield CheckResult("ok", f"{settings.url} accepted the login")
                else:
                    yield CheckResult(
                        "error" if connection.authentication_failed else "warning",
                        f"{settings.url}: {connection.error or 'no response'}",
                    )
