"""Watches the gateways' health topics for a second daemon, and for the gateway's own messages.

MQTT 3.1.1 does not tell a client that an access control list dropped its message, and two daemons
with different client ids do not disturb each other's connection. The health topic reveals both.
"""

import contextlib
from datetime import datetime
from math import inf

import msgspec

from fieldcast_edge.config.schema import Config
from fieldcast_edge.core.readings import Message
from fieldcast_edge.core.topics import ANY, Topics
from fieldcast_edge.core.util.payloads import format_value
from fieldcast_edge.gateway.configured_stations import (
    get_zone_station_names,
)

PEER_TIMEOUT_SECONDS = 150.0  # two missed health messages
SUSPICION_SECONDS = 70.0  # a running daemon publishes its next health message within this time
ECHO_TIMEOUT_SECONDS = 10.0
_MAX_CLOCK_SKEW_SECONDS = 5.0
_MAX_PEERS = 100


class _PeerHealth(msgspec.Struct):
    """The fields of `GatewayHealth` that identify a daemon. Release 0.1.0 has only `issued`."""

    issued: datetime
    instance: str | None = None
    zones: list[str] = []


_decode_health = msgspec.json.Decoder(_PeerHealth).decode


def list_served_zones(config: Config) -> list[str]:
    """Return the zones that this gateway can advise, given `[gateway] only`."""
    only = set(config.gateway.only)
    return [
        name
        for name, zone in config.zones.items()
        if not only or only & get_zone_station_names(zone)
    ]


class PeerMonitor:
    """Detects another daemon with this gateway's name or one of its zones.

    Args:
        instance_id: The `instance` of this process's own health messages.
        start_time: When this process started, in Unix seconds.
    """

    def __init__(self, config: Config, instance_id: str, start_time: float) -> None:
        self.instance_id, self._start_time = instance_id, start_time
        self._echo_deadline = inf
        self._needs_announcement = False
        # By gateway name. All deadlines are monotonic times.
        self._conflicts: dict[str, tuple[str, float]] = {}
        self._suspicion_deadlines: dict[str, float] = {}
        self._retained_online: set[str] = set()
        self.reconfigure(config)

    def reconfigure(self, config: Config) -> None:
        """Apply a new gateway name, prefix and list of zones."""
        self._name, self._zones = config.gateway.name, set(list_served_zones(config))
        any_gateway = Topics(config.gateway.prefix, ANY)
        self.topic_filters = {any_gateway.gateway_health, any_gateway.availability}

    def on_connect(self) -> None:
        """Discard the wait for a message that was published on an earlier connection."""
        self._echo_deadline = inf

    def expect_echo(self, monotonic: float) -> None:
        """Record that a health message has been published."""
        self._echo_deadline = min(self._echo_deadline, monotonic + ECHO_TIMEOUT_SECONDS)

    def is_echo_overdue(self, monotonic: float) -> bool:
        """Return whether the broker has failed to deliver the gateway's own health message."""
        return monotonic > self._echo_deadline

    def pop_announcement_request(self) -> bool:
        """Return whether another daemon has overwritten "online" since the last call."""
        needs_announcement, self._needs_announcement = self._needs_announcement, False
        return needs_announcement

    def get_conflict(self, monotonic: float) -> str | None:
        """Return a description of a second daemon that is known to be running, or None."""
        for description, deadline in self._conflicts.values():
            if monotonic < deadline:
                return description
        return None

    def is_conflict_suspected(self, monotonic: float) -> bool:
        """Return whether retained messages suggest a second daemon that has not yet spoken.

        They may equally be this gateway's own, from before a power cut that stopped the broker too.
        """
        return any(
            monotonic < deadline and name in self._retained_online
            for name, deadline in self._suspicion_deadlines.items()
        )

    def on_message(self, message: Message, is_live: bool, monotonic: float) -> None:
        """Handle a message on one of `topic_filters`.

        Args:
            is_live: False if the message may have been queued while this daemon was disconnected.
        """
        _, name, kind = message.topic.rsplit("/", 2)
        is_live = is_live and not message.retained
        if kind == "health":
            with contextlib.suppress(msgspec.MsgspecError, ValueError, OverflowError):
                self._handle_health(
                    name, _decode_health(message.payload), message, is_live, monotonic
                )
        elif message.payload == b"online":
            if message.retained and len(self._retained_online) < _MAX_PEERS:
                self._retained_online.add(name)
        elif is_live or message.retained:
            self._retained_online.discard(name)
            if is_live:
                self._conflicts.pop(name, None)
                self._needs_announcement |= name == self._name

    def _handle_health(
        self, name: str, health: _PeerHealth, message: Message, is_live: bool, monotonic: float
    ) -> None:
        if health.instance == self.instance_id:
            if not message.retained:
                self._echo_deadline = inf
            return
        if name == self._name:
            description = f"another daemon is running with the name {name!r}"
        elif shared_zones := self._zones.intersection(health.zones):
            description = f"the daemon {format_value(name)} also advises zone {min(shared_zones)}"
        else:
            self._conflicts.pop(name, None)
            return
        if len(self._conflicts) + len(self._suspicion_deadlines) > _MAX_PEERS:
            self._conflicts.clear()
            self._suspicion_deadlines.clear()
        issue_time = health.issued.timestamp()
        age = message.received_time - issue_time
        # Daemons that share a client id disconnect each other, so neither sees a live message.
        is_concurrent = issue_time > self._start_time + _MAX_CLOCK_SKEW_SECONDS
        if is_live or (is_concurrent and -_MAX_CLOCK_SKEW_SECONDS < age < PEER_TIMEOUT_SECONDS):
            self._conflicts[name] = description, monotonic + PEER_TIMEOUT_SECONDS
        elif message.retained:
            self._suspicion_deadlines[name] = monotonic + SUSPICION_SECONDS - max(age, 0)
