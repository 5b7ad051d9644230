"""The daemon's access to the run ledgers, which keeps the advice log in step with them."""

from msgspec.structs import replace

from fieldcast_edge.services.advice import repository
from fieldcast_edge.services.advice.recovery import replace_lost_ledgers
from fieldcast_edge.services.advice.requests import INDEFINITE
from fieldcast_edge.services.advice.run_ledger import RunLedger
from fieldcast_edge.services.base import ServiceHost
from fieldcast_edge.storage.database import LOST_RECORDS_KEY


class LedgerStore:
    """Reads and writes run ledgers, and keeps a copy of each in memory.

    The database may open late, or be quarantined as corrupt while the daemon runs. The stored
    ledger therefore takes precedence whenever there is one, and the copy is used otherwise.
    """

    def __init__(self, host: ServiceHost) -> None:
        self._host = host
        self._ledgers: dict[str, RunLedger] = {}

    def get(self, zone_name: str) -> RunLedger:
        """Return the zone's ledger, which is empty for a new zone."""
        records = self._host.records
        if (stored := repository.read_ledger(records, zone_name)) is None:
            if records.get(*LOST_RECORDS_KEY) is not None:
                for ledger in self._ledgers.values():
                    repository.LEDGERS.put(records, ledger.zone, ledger)
            replace_lost_ledgers(records, self._host.config.zones)
            stored = repository.read_ledger(records, zone_name)
        if stored is not None and stored.is_corrupt and not stored.paused_until:
            # An undecodable ledger may have held a pause.
            advice = repository.read_last_advice(records, zone_name)
            if advice is not None and advice.cause == "paused":
                stored = replace(stored, paused_until=INDEFINITE)
        if stored is not None:
            self._ledgers[zone_name] = stored
        return self._ledgers.setdefault(zone_name, RunLedger(zone=zone_name))

    def get_cached(self, zone_name: str) -> RunLedger:
        """Return the copy in memory if there is one, without a database query."""
        return self._ledgers.get(zone_name) or self.get(zone_name)

    def put(self, ledger: RunLedger) -> None:
        """Store `ledger` and log its changed runs. They reach the disk with the next commit."""
        previous = self.get(ledger.zone)
        repository.LEDGERS.put(self._host.records, ledger.zone, ledger)
        self._apply_changes(previous, ledger)

    def commit(self, ledger: RunLedger) -> bool:
        """Write `ledger` to disk now. If that fails, restore the previous one and return False."""
        previous = self.get(ledger.zone)
        repository.LEDGERS.put(self._host.records, ledger.zone, ledger)
        if not self._host.sync_records():
            repository.LEDGERS.put(self._host.records, ledger.zone, previous)
            return False
        self._apply_changes(previous, ledger)
        self._host.sync_records()
        return True

    def _apply_changes(self, previous: RunLedger, ledger: RunLedger) -> None:
        self._ledgers[ledger.zone] = ledger
        zone = self._host.config.zones[ledger.zone]
        for run in ledger.runs:
            if run not in previous.runs:
                repository.log_run(self._host.records, ledger.zone, zone, run)
