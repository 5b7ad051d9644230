"""Zone commands over MQTT: pause, resume and watered. `[gateway] mqtt_commands` enables them."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from fieldcast_edge.config.zones import ZoneConfig
from fieldcast_edge.core.readings import Message
from fieldcast_edge.core.times import SECONDS_PER_HOUR
from fieldcast_edge.core.util.payloads import (
    PayloadError,
    decode_scalar,
    is_json_container,
    parse_json_object,
    sanitize_text,
)
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.services.advice.payload import Advice
from fieldcast_edge.services.advice.repository import read_ledger
from fieldcast_edge.services.advice.requests import (
    INDEFINITE,
    ZONE_REQUEST,
    PauseRequest,
    ResumeRequest,
    WateredRequest,
    ZoneRequest,
    compute_valve_seconds,
)
from fieldcast_edge.services.base import Service, ServiceHost
from fieldcast_edge.storage.codecs import json_codec
from fieldcast_edge.storage.records import RecordKind, RecordTable

# An identical resume or watered command is a repeat if it follows within this time.
REPEAT_WINDOW_SECONDS = SECONDS_PER_HOUR
_MAX_REMEMBERED_IDS = 100

_Amount = Annotated[float, Meta(gt=0, le=1e9)]


class _Command(
    Struct, frozen=True, tag_field="action", forbid_unknown_fields=True, omit_defaults=True
):
    """A command with an `id` is applied once per id, even if it equals the previous one."""

    id: Annotated[str, Meta(max_length=100)] | int | None = None


class _Pause(_Command, frozen=True, tag="pause"):
    hours: Annotated[float, Meta(gt=0, le=8760)] | None = None


class _Resume(_Command, frozen=True, tag="resume"):
    pass


class _Watered(_Command, frozen=True, tag="watered"):
    """Without an amount, the zone was refilled to field capacity."""

    mm: _Amount | None = None
    minutes: _Amount | None = None
    litres: _Amount | None = None


_AnyCommand = _Pause | _Resume | _Watered


class _CommandLog(Struct):
    """A zone's recent commands, for the detection of repeats. Stored by field name.

    Attributes:
        state_command: The latest pause or resume, which counts as repeated until `state_expiry`.
    """

    ids: list[str | int] = []
    state_command: _Pause | _Resume | None = None
    state_expiry: float = 0.0
    watered_command: _Watered | None = None
    watered_expiry: float = 0.0


COMMAND_LOGS = RecordTable(RecordKind.COMMANDS, json_codec(_CommandLog))  # by zone


class CommandService(Service):
    """Converts each zone's command messages to the requests that the command line also makes."""

    def __init__(self, host: ServiceHost) -> None:
        super().__init__(host)
        topics = host.config.gateway.topics
        self._zones_by_topic = {
            topics.format_command_topic(zone): zone for zone in host.config.zones
        }
        self._advice: dict[str, Advice] = {}

    def get_topic_filters(self) -> list[str]:
        """Return each zone's command topic."""
        return list(self._zones_by_topic)

    def on_advice(self, advice: Advice, now: float) -> None:
        """Keep the zone's advice, which says how depleted it is."""
        self._advice[advice.zone] = advice

    def on_message(self, message: Message) -> None:
        """Apply a command, unless it is a repeat.

        Raises:
            FieldcastError: The command is invalid or retained.
        """
        if not message.payload:
            return  # deletes a retained message
        if message.retained:
            raise FieldcastError(
                "a retained command is ignored. Publish it without the retain flag"
            )
        zone, now = self._zones_by_topic[message.topic], message.received_time
        command = _parse_command(message.payload)
        log = COMMAND_LOGS.get(self.host.records, zone) or _CommandLog()
        request = None
        if not self._is_repeat(command, log, zone, now):
            request = self._create_request(command, zone, now)
        _log_command(command, request, log, now)
        COMMAND_LOGS.put(self.host.records, zone, log)
        if request is not None:
            self.host.handle_request(ZONE_REQUEST, request, now)

    def _is_repeat(self, command: _AnyCommand, log: _CommandLog, zone: str, now: float) -> bool:
        if command.id is not None:
            return command.id in log.ids
        if isinstance(command, _Watered):
            return command == log.watered_command and now < log.watered_expiry
        if command != log.state_command or now >= log.state_expiry:
            return False
        # The command line may have paused or resumed the zone since. The advice does not show
        # that reliably, because a fault takes precedence over a pause.
        ledger = read_ledger(self.host.records, zone)
        is_paused = ledger is not None and ledger.paused_until > now
        return is_paused == isinstance(command, _Pause)

    def _create_request(self, command: _AnyCommand, zone: str, now: float) -> ZoneRequest:
        if isinstance(command, _Resume):
            return ResumeRequest(zone=zone)
        if isinstance(command, _Pause):
            until = INDEFINITE if command.hours is None else now + command.hours * SECONDS_PER_HOUR
            return PauseRequest(zone=zone, until=until)
        advice = self._advice.get(zone)
        seconds = _get_command_seconds(
            command, self.host.config.zones[zone], advice.depletion_mm if advice else None
        )
        return WateredRequest(zone=zone, time=now, seconds=seconds)


def _parse_command(payload: bytes) -> _AnyCommand:
    """Parse a JSON object, or an action's name alone."""
    try:
        fields = (
            parse_json_object(payload)
            if is_json_container(payload)
            else {"action": decode_scalar(payload)}
        )
        command: _AnyCommand = msgspec.convert(fields, _AnyCommand)
    except (PayloadError, msgspec.ValidationError) as error:
        raise FieldcastError(
            f"invalid command: {sanitize_text(str(error)[:200])}. "
            "Expected an action of pause, resume "
            'or watered, as in {"action": "pause", "hours": 48}'
        ) from None
    return command


def _log_command(
    command: _AnyCommand, request: ZoneRequest | None, log: _CommandLog, now: float
) -> None:
    """Record a command. A repeat, which has no `request`, restarts the repeat window."""
    if command.id is not None and request is not None:
        log.ids = [*log.ids, command.id][-_MAX_REMEMBERED_IDS:]
    if isinstance(command, _Watered):
        log.watered_command, log.watered_expiry = command, now + REPEAT_WINDOW_SECONDS
    elif isinstance(command, _Resume):
        log.state_command, log.state_expiry = command, now + REPEAT_WINDOW_SECONDS
    elif isinstance(request, PauseRequest):
        log.state_command, log.state_expiry = command, request.until


def _get_command_seconds(command: _Watered, zone: ZoneConfig, depletion_mm: float | None) -> float:
    """Return the run time of the zone's valve that would apply the command's amount."""
    amounts = [amount for amount in (command.mm, command.minutes, command.litres) if amount]
    if len(amounts) > 1 or not (amounts or depletion_mm):
        raise FieldcastError("watered needs exactly one of mm, minutes and litres")
    mm = command.mm or depletion_mm
    return compute_valve_seconds(zone, mm=mm, minutes=command.minutes, litres=command.litres)
