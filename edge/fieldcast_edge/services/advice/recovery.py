"""Keeps pauses and watering limits in force after a database is salvaged or restored.

A zone whose recent runs are unknown gets a ledger marked `is_corrupt`. Its advice is then "unknown"
until those runs can no longer count against the daily limit, or until `fieldcast-edge resume`.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from fieldcast_edge.services.advice import repository
from fieldcast_edge.services.advice.requests import INDEFINITE
from fieldcast_edge.services.advice.run_ledger import RunLedger
from fieldcast_edge.storage.database import LOST_RECORDS_KEY
from fieldcast_edge.storage.records import RecordKind, RecordStore

# A PLC starts a run when the run number changes. After runs are lost, the count skips far enough
# ahead that it cannot repeat the number that the PLC last saw.
_RUN_COUNT_SKIP = 1000

# What a restore must not roll back, besides the ledgers.
_CARRIED_OVER_KINDS = (
    RecordKind.ADVICE,
    RecordKind.ADVICE_LOG,
    RecordKind.ZONE_MONITOR,
    RecordKind.ZONE_BALANCE,
    RecordKind.SENSOR_FAULT,
    RecordKind.FLOW,
    RecordKind.ZONE_HISTORY,
    RecordKind.COMMANDS,
)


def replace_lost_ledgers(records: RecordStore, zone_names: Iterable[str]) -> None:
    """If a salvage lost records, hold every zone that has no ledger. Otherwise do nothing.

    The zone's last advice, if it survived, supplies its pause. The number of its log entries is an
    upper bound on its run count.
    """
    if records.get(*LOST_RECORDS_KEY) is None:
        return
    for name in zone_names:
        if records.get(RecordKind.LEDGER, name) is None:
            advice = repository.read_last_advice(records, name)
            ledger = RunLedger(
                zone=name,
                advised_run_count=len(
                    records.items(RecordKind.ADVICE_LOG, key_contains=f" {name}-")
                ),
                paused_until=INDEFINITE if advice and advice.cause == "paused" else 0.0,
            )
            repository.LEDGERS.put(records, name, _mark_incomplete(ledger))
    records.delete(*LOST_RECORDS_KEY)


def reconcile_restored_ledgers(
    restored: RecordStore, replaced: RecordStore | None, zone_names: Iterable[str]
) -> list[str]:
    """Bring the ledgers of a restored backup up to date, and return a report line for each zone.

    Args:
        restored: The backup's records, which are modified.
        replaced: The records of the database that the restore replaces, if it is readable.
    """
    last_log_key = max((key for key, _ in restored.iter_items(RecordKind.ADVICE_LOG)), default=None)
    is_continuation = replaced is not None and _is_continuation(replaced, last_log_key)
    if replaced is not None and is_continuation:
        for kind in _CARRIED_OVER_KINDS:
            for key, value in replaced.iter_items(kind):
                if restored.get(kind, key) != value:
                    restored.put(kind, key, value)
    report = []
    for name in zone_names:
        ledger = repository.read_ledger(restored, name) or RunLedger(zone=name)
        current = repository.read_ledger(replaced, name) if replaced else None
        if is_continuation and replaced and repository.read_last_advice(replaced, name):
            ledger = current or ledger
            report.append(f"zone {name}: kept its current pause and recent runs")
        else:
            ledger = _mark_incomplete(_merge_ledgers(ledger, current) if current else ledger)
            report.append(
                f"zone {name}: runs and pauses since the backup are unknown, so its advice is "
                f"withheld for 24 hours. If it may be watered now: fieldcast-edge resume '{name}'"
            )
        repository.LEDGERS.put(restored, name, ledger)
    return report


def _is_continuation(candidate: RecordStore, last_log_key: str | None) -> bool:
    """Return whether `candidate` is a later state of the gateway whose log ended at that key."""
    if candidate.get(*LOST_RECORDS_KEY) is not None:
        return False
    return last_log_key is None or candidate.get(RecordKind.ADVICE_LOG, last_log_key) is not None


def _merge_ledgers(first: RunLedger, second: RunLedger) -> RunLedger:
    for run in second.runs:
        first = first.put_run(run)
    return replace(
        first,
        advised_run_count=max(first.advised_run_count, second.advised_run_count),
        paused_until=max(first.paused_until, second.paused_until),
    )


def _mark_incomplete(ledger: RunLedger) -> RunLedger:
    run_count = ledger.advised_run_count + _RUN_COUNT_SKIP
    return replace(ledger, is_corrupt=True, advised_run_count=run_count)
