"""The stored records of each zone: its run ledger, its last advice and the advice log."""

import csv
from typing import TextIO

from msgspec import Struct
from msgspec.structs import astuple

from fieldcast_edge.config.zones import ZoneConfig
from fieldcast_edge.core.times import format_timestamp
from fieldcast_edge.core.util.csv_escape import escape_formula
from fieldcast_edge.services.advice.payload import Advice
from fieldcast_edge.services.advice.run_ledger import IrrigationRun, RunLedger
from fieldcast_edge.storage.codecs import json_codec
from fieldcast_edge.storage.records import RecordKind, RecordStore, RecordTable


class AdviceLogEntry(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """A row of `history --advice`. The field names are both stored and the CSV header.

    `action` is empty for irrigation that was not advised. `ran_litres` is from a flow meter.
    """

    time: str
    zone: str
    id: str
    action: str = ""
    seconds: int = 0
    mm: float = 0.0
    depletion_mm: float | None = None
    ran_seconds: int | None = None
    ran_mm: float | None = None
    outcome: str = ""
    reason: str = ""
    ran_litres: float | None = None


LEDGERS = RecordTable(RecordKind.LEDGER, json_codec(RunLedger))  # keyed by zone
LAST_ADVICE = RecordTable(RecordKind.ADVICE, json_codec(Advice))  # keyed by zone
ADVICE_LOG = RecordTable(RecordKind.ADVICE_LOG, json_codec(AdviceLogEntry))  # by time and id


def read_ledger(records: RecordStore, zone: str) -> RunLedger | None:
    """Return the zone's stored ledger, or an empty one marked `is_corrupt` if it is undecodable."""
    try:
        return LEDGERS.get(records, zone)
    except ValueError:
        return RunLedger(zone=zone, is_corrupt=True)


def read_last_advice(records: RecordStore, zone: str) -> Advice | None:
    """Return the zone's stored advice even if it has expired, or None if none can be decoded."""
    try:
        return LAST_ADVICE.get(records, zone)
    except ValueError:
        return None


def read_current_advice(records: RecordStore, zone: str, now: float) -> Advice | None:
    """Return the zone's advice as of the Unix time `now`.

    Expired advice is returned as "unknown", with only its thresholds and probes retained.
    """
    advice = read_last_advice(records, zone)
    if advice is None or not advice.is_expired(now):
        return advice
    return Advice(
        zone=zone,
        id=advice.id,
        action="unknown",
        seconds=0,
        mm=0.0,
        reason=f"The last advice expired at {advice.valid_until}. Is the gateway running?",
        cause="expired",
        issued=advice.issued,
        valid_until=advice.valid_until,
        refill_at_mm=advice.refill_at_mm,
        probes=advice.probes,
        basis=advice.basis,
    )


def log_advice(records: RecordStore, advice: Advice, now: float) -> None:
    """Append "wait" or "unknown" advice to the log. "water" advice is logged by `log_run`."""
    entry = AdviceLogEntry(
        time=advice.issued,
        zone=advice.zone,
        id=advice.id,
        action=advice.action,
        depletion_mm=advice.depletion_mm,
        reason=advice.reason,
    )
    _put_log_entry(records, now, entry)


def log_run(records: RecordStore, zone_name: str, zone: ZoneConfig, run: IrrigationRun) -> None:
    """Insert or update the log entry of `run`."""
    reported_seconds, measured_seconds = run.reported_seconds, run.measured_seconds
    entry = AdviceLogEntry(
        time=format_timestamp(run.time),
        zone=zone_name,
        id=run.id,
        action="water" if run.advised_seconds else "",
        seconds=run.advised_seconds,
        mm=round(zone.seconds_to_mm(run.advised_seconds), 2),
        depletion_mm=run.depletion_mm,
        ran_seconds=None if reported_seconds is None else round(reported_seconds),
        ran_mm=None if measured_seconds is None else round(zone.seconds_to_mm(measured_seconds), 2),
        outcome=_describe_outcome(run),
        reason=run.reason,
        ran_litres=None if run.metered_litres is None else round(run.metered_litres, 1),
    )
    _put_log_entry(records, run.time, entry)


def read_log(records: RecordStore) -> list[AdviceLogEntry]:
    """Return an entry for every change of advice and every run, oldest first."""
    return [entry for _, entry in ADVICE_LOG.items(records)]


def write_log_csv(records: RecordStore, file: TextIO) -> int:
    """Write the log as CSV to `file`, opened with newline="", and return the row count."""
    row_count, writer = 0, csv.writer(file)
    writer.writerow(AdviceLogEntry.__struct_fields__)
    for _, entry in ADVICE_LOG.iter_items(records):
        row_count += 1
        writer.writerow(
            escape_formula(cell) if isinstance(cell, str) else cell for cell in astuple(entry)
        )
    return row_count


def _put_log_entry(records: RecordStore, time: float, entry: AdviceLogEntry) -> None:
    # Zero padding makes key order chronological.
    ADVICE_LOG.put(records, f"{time:015.3f} {entry.id}", entry)


def _describe_outcome(run: IrrigationRun) -> str:
    """Return the `outcome` column. Users' scripts may match these strings."""
    if run.is_open:
        return "started, no end reported"
    if run.is_manual:
        return "logged by hand"
    if run.metered_litres is not None:
        return "metered"
    if run.has_end_report:
        return "reported by the valve"
    return "not reported" if run.reported_seconds is None else "reported by a station"
