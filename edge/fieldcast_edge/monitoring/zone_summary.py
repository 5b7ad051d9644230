"""The one-row summary of a zone on the dashboard."""

from datetime import datetime, tzinfo

from msgspec import Struct

from fieldcast_edge.gateway.state import GatewayState
from fieldcast_edge.monitoring import formatting
from fieldcast_edge.services.advice import repository
from fieldcast_edge.services.advice.payload import Advice
from fieldcast_edge.services.advice.requests import INDEFINITE
from fieldcast_edge.services.advice.run_ledger import RunLedger


class ZoneSummary(Struct, frozen=True, kw_only=True):
    """`next_run` is a phrase that says when the zone will be watered, or why it will not."""

    name: str
    advice: Advice | None
    is_paused: bool
    next_run: str


def summarize_zone(state: GatewayState, name: str, now: float, timezone: tzinfo) -> ZoneSummary:
    """Summarize a configured zone at the Unix time `now`."""
    advice = repository.read_current_advice(state.records, name, now)
    ledger = repository.read_ledger(state.records, name) or RunLedger(zone=name)
    zone = state.config.zones[name]
    paused_until = INDEFINITE if zone.paused else ledger.paused_until
    if paused_until >= INDEFINITE:
        next_run = "paused"
    elif paused_until > now:
        next_run = f"paused until {formatting.format_local_time(paused_until, timezone)}"
    else:
        next_run = _describe_next_run(advice, ledger, zone.pump, now, timezone)
    return ZoneSummary(name=name, advice=advice, is_paused=paused_until > now, next_run=next_run)


def _describe_next_run(
    advice: Advice | None, ledger: RunLedger, pump: str | None, now: float, timezone: tzinfo
) -> str:
    if advice is None or advice.action == "unknown":
        return "no run until this is resolved" if advice else "no advice yet"
    if ledger.runs and (end_time := ledger.runs[-1].latest_end_time) > now:
        return f"running until {datetime.fromtimestamp(end_time, timezone):%H:%M}"
    queue = f"#{advice.queue_position} in {pump} queue" if advice.queue_position else None
    if advice.next_run is None:
        return queue or "no run due in 3 days"
    start = datetime.fromisoformat(advice.next_run).astimezone(timezone)
    return f"{queue}, {start:%a %H:%M}" if queue else f"next run {start:%a %H:%M}"
