"""The gateway's SQLite database. No other module imports sqlite3.

New readings are appended to `journal`, so that a commit writes few pages. Compaction later copies
them into the per-station tables `raw` and `days`, and truncates the journal. Every blob ends with
a CRC-32, because SQLite does not detect bit errors from a worn SD card.
"""

import contextlib
import logging
import os
import sqlite3
import time
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

from msgspec import Struct

from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.storage.lock import create_state_directory

log = logging.getLogger(__name__)

# Format 2 has the tables of format 1, and adds quantities, record kinds and struct fields that
# release 0.1.0 would misread or ignore. A format 1 file is read as it is, and renumbered by the
# first write, so that it still opens in 0.1.0 if an upgrade fails before then.
FORMAT_VERSION = 2
DATABASE_FILE_NAME = "fieldcast.db"
# The (kind, key) of an empty record that says a corrupt file had records that were not salvaged.
LOST_RECORDS_KEY = ("salvage", "lost_records")

_SCHEMA = f"""
CREATE TABLE journal (id INTEGER PRIMARY KEY, entry BLOB);
CREATE TABLE raw (station TEXT, hour INTEGER, readings BLOB, UNIQUE (station, hour));
CREATE TABLE days (station TEXT, day INTEGER, hours BLOB, UNIQUE (station, day));
CREATE TABLE records (kind TEXT, key TEXT, value BLOB, PRIMARY KEY (kind, key)) WITHOUT ROWID;
PRAGMA user_version = {FORMAT_VERSION};
"""
_WRITER_PRAGMAS = """
PRAGMA page_size = 1024;  -- a commit writes whole pages
PRAGMA journal_mode = WAL;
PRAGMA cache_size = -512;  -- KiB; recent hours are cached by StationHistory
PRAGMA journal_size_limit = 4194304;
PRAGMA wal_autocheckpoint = 3500;  -- each checkpoint rewrites the changed pages, at random offsets
"""
_INSERT_STATEMENTS = {
    "journal": "INSERT OR REPLACE INTO journal VALUES (?, ?)",
    "records": "INSERT OR REPLACE INTO records VALUES (?, ?, ?)",
    "days": "INSERT INTO days VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET hours = excluded.hours",
    "raw": "INSERT OR REPLACE INTO raw VALUES (?, ?, ?)",
}
_CORRUPTION_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_QUARANTINE_PREFIX = "damaged-"
_IMMUTABLE = "immutable=1"
_CHECKSUM_BYTES = 4
_CRC32_RESIDUE = 0x2144DF1C  # the CRC-32 of any data followed by its own little-endian CRC-32


class DatabaseError(FieldcastError):
    """The database cannot be read or written."""


class DatabaseCorruptError(DatabaseError):
    """The file is corrupt. A writer has already replaced it, so a retry may succeed."""


class RawHourInfo(NamedTuple):
    """The identity and payload size of one row of the `raw` table."""

    row_id: int
    station: str
    hour: int
    size_bytes: int


class WriteBatch(Struct):
    """The changes of one transaction. The first four fields are named after their SQL tables.

    Attributes:
        journal: Rows of (entry id, entry).
        raw: Rows of (station, hour number, raw readings).
        days: Rows of (station, day number, hourly values).
        records: Rows of (kind, key, value).
        deleted_stations: Stations whose rows in `raw` and `days` are deleted.
        deleted_records: The (kind, key) of each record to delete.
        truncate_journal_before: Journal entries with a lower id are deleted.
        prune_raw_through: Rows of `raw` up to and including this row id are deleted.
    """

    journal: list[tuple[int, bytes]] = []
    raw: list[tuple[str, int, bytes]] = []
    days: list[tuple[str, int, bytes]] = []
    records: list[tuple[str, str, bytes]] = []
    deleted_stations: list[str] = []
    deleted_records: list[tuple[str, str]] = []
    truncate_journal_before: int | None = None
    prune_raw_through: int | None = None


class Database:
    """A connection to the database file in a state directory.

    A writer keeps working when the disk fails: a file that it cannot open for writing is opened
    read-only, or reads as empty, until `recover_write_access` succeeds. It quarantines a corrupt
    file and salvages the valid rows into a new one. A reader sees one consistent snapshot.

    All read and write methods raise DatabaseError on failure.

    Attributes:
        generation: Incremented whenever a writer switches to another underlying database, after
            which anything cached from the previous one is out of date.
    """

    def __init__(self, state_directory: Path, writer: bool, *, durable: bool = True) -> None:
        """Open the database. A writer creates the directory and the file if necessary.

        Args:
            durable: Sync every commit to disk. Disable it only for temporary state.

        Raises:
            DatabaseError: `writer` is False and the file is missing or unreadable.
            FieldcastError: The file has a newer format than this release supports.
        """
        self.path = state_directory / DATABASE_FILE_NAME
        self.writer = writer
        self.generation = 0
        self._durable = durable
        self._file_version = FORMAT_VERSION
        self._salvage_source: Path | None = None
        self._writable = False
        self._unlocked_mtime: int | None = None  # set while reading without a lock
        self._connection = self._open_with_fallback() if writer else self._open_read_only()

    def close(self) -> None:
        """Close the connection."""
        self._connection.close()

    def read_journal(self) -> list[tuple[int, bytes]]:
        """Return every (entry id, entry) of the journal, oldest first."""
        return self._fetch_blobs("SELECT id, entry FROM journal ORDER BY id")

    def read_raw_hour(self, station: str, hour: int) -> bytes | None:
        """Return one hour's encoded raw readings, or None if none are stored."""
        query = "SELECT hour, readings FROM raw WHERE station = ? AND hour = ?"
        return next((blob for _, blob in self._fetch_blobs(query, station, hour)), None)

    def list_raw_hours(self, station: str) -> list[int]:
        """Return the hour numbers for which raw readings are stored."""
        query = "SELECT hour FROM raw WHERE station = ?"
        return [hour for (hour,) in self._fetch_rows(query, station)]

    def find_adjacent_raw_hour(self, station: str, hour: int, later: bool) -> int | None:
        """Return the nearest hour with raw readings after `hour` if `later`, else before it."""
        aggregate, operator = ("min", ">") if later else ("max", "<")
        query = f"SELECT {aggregate}(hour) FROM raw WHERE station = ? AND hour {operator} ?"
        return next((adjacent for (adjacent,) in self._fetch_rows(query, station, hour)), None)

    def list_oldest_raw_hours(self, limit: int) -> list[RawHourInfo]:
        """Return the first `limit` rows of `raw`, in insertion order."""
        query = "SELECT rowid, station, hour, length(readings) - ? FROM raw ORDER BY rowid LIMIT ?"
        return [RawHourInfo(*row) for row in self._fetch_rows(query, _CHECKSUM_BYTES, limit)]

    def measure_raw_hours(self, station: str) -> tuple[int, int]:
        """Return the number of a station's rows in `raw`, and their total payload size in bytes."""
        query = "SELECT count(*), total(length(readings) - ?) FROM raw WHERE station = ?"
        [(row_count, size_bytes)] = self._fetch_rows(query, _CHECKSUM_BYTES, station)
        return row_count, int(size_bytes)

    def read_days(self, station: str, first_day: int, last_day: int) -> list[tuple[int, bytes]]:
        """Return (day number, encoded hourly values) for the stored days in an inclusive range."""
        query = "SELECT day, hours FROM days WHERE station = ? AND day BETWEEN ? AND ?"
        return self._fetch_blobs(query, station, first_day, last_day)

    def read_record(self, kind: str, key: str) -> bytes | None:
        """Return a record's encoded value, or None if it does not exist."""
        query = "SELECT key, value FROM records WHERE kind = ? AND key = ?"
        return next((value for _, value in self._fetch_blobs(query, kind, key)), None)

    def read_records(
        self,
        kind: str,
        start_key: str,
        end_key: str | None = None,
        key_contains: str = "",
        limit: int = -1,
    ) -> list[tuple[str, bytes]]:
        """Return (key, encoded value) pairs in key order, at most `limit` unless that is -1.

        See `RecordStore.items` for the filters.
        """
        query = "SELECT key, value FROM records WHERE kind = ? AND key >= ?"
        parameters = [kind, start_key]
        if end_key is not None:
            query += " AND key < ?"
            parameters.append(end_key)
        if key_contains:
            query += " AND instr(key, ?)"
            parameters.append(key_contains)
        return self._fetch_blobs(f"{query} ORDER BY key LIMIT ?", *parameters, limit)

    def write_batch(self, batch: WriteBatch) -> None:
        """Apply `batch` in one transaction, and sync it to disk."""
        if not self._writable:
            raise DatabaseError(f"{self.path} cannot be opened for writing")
        try:
            with self._connection as connection:
                execute = connection.execute
                execute("BEGIN IMMEDIATE")
                if self._file_version < FORMAT_VERSION:
                    execute(f"PRAGMA user_version = {FORMAT_VERSION}")
                if batch.prune_raw_through is not None:
                    execute("DELETE FROM raw WHERE rowid <= ?", (batch.prune_raw_through,))
                for table, statement in _INSERT_STATEMENTS.items():
                    if rows := getattr(batch, table):
                        checksummed = [(*row[:-1], _append_checksum(row[-1])) for row in rows]
                        connection.executemany(statement, checksummed)
                for station in batch.deleted_stations:
                    execute("DELETE FROM raw WHERE station = ?", (station,))
                    execute("DELETE FROM days WHERE station = ?", (station,))
                for kind_and_key in batch.deleted_records:
                    execute("DELETE FROM records WHERE kind = ? AND key = ?", kind_and_key)
                if batch.truncate_journal_before is not None:
                    execute("DELETE FROM journal WHERE id < ?", (batch.truncate_journal_before,))
        except sqlite3.Error as error:
            raise self._handle_error(error) from None
        self._file_version = FORMAT_VERSION

    def recover_write_access(self) -> None:
        """Prepare to retry a failed write: truncate the write-ahead log, or reopen the file."""
        if self._writable:
            with contextlib.suppress(sqlite3.Error, OSError):
                self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                return
        self._connection.close()
        self._connection = self._open_with_fallback()
        if self._writable:
            self.generation += 1

    def copy_to(self, path: Path) -> None:
        """Write a consistent copy of the database to `path`."""
        try:
            with contextlib.closing(sqlite3.connect(path)) as destination:
                self._connection.backup(destination)
        except sqlite3.Error as error:
            raise self._handle_error(error) from None
        if not self.writer and self._unlocked_mtime not in (None, self.path.stat().st_mtime_ns):
            raise DatabaseError(f"{self.path} changed while it was being copied. Try again.")

    def list_quarantined_files(self) -> list[Path]:
        """Return the corrupt database files kept in the state directory, oldest first."""
        try:
            names = os.listdir(self.path.parent)  # noqa: PTH208 - polled, and faster than glob
        except OSError:
            return []
        return [
            self.path.with_name(name)
            for name in sorted(names)
            if name.startswith(_QUARANTINE_PREFIX) and name.endswith(".db")
        ]

    def _fetch_blobs(self, query: str, *parameters: Any) -> list[tuple[Any, bytes]]:
        """Fetch (key, blob) rows, verifying and removing each blob's checksum."""
        rows = self._fetch_rows(query, *parameters)
        if not all(_has_valid_checksum(blob) for _, blob in rows):
            raise self._handle_corruption("checksum mismatch")
        return [(key, blob[:-_CHECKSUM_BYTES]) for key, blob in rows]

    def _fetch_rows(self, query: str, *parameters: Any) -> list[Any]:
        try:
            return self._connection.execute(query, parameters).fetchall()
        except sqlite3.Error as error:
            raise self._handle_error(error) from None

    def _handle_error(self, error: sqlite3.Error) -> DatabaseError:
        """Recover from `error` where possible, and return the exception to raise."""
        if _indicates_corruption(error):
            return self._handle_corruption(error)
        return DatabaseError(f"{self.path}: {error}")

    def _handle_corruption(self, cause: object) -> DatabaseCorruptError:
        """Replace the file if this is its writer, and return the exception to raise."""
        if self.writer:
            self._connection.close()
            self._quarantine_file(cause)
            self._connection = self._open_with_fallback()
            self.generation += 1
        return DatabaseCorruptError(f"{self.path} is corrupt ({cause})")

    def _open_with_fallback(self) -> sqlite3.Connection:
        """Open the file for writing, else read-only, else open an empty in-memory database."""
        self._writable = False
        for _ in range(2):  # the second attempt follows a quarantine
            try:
                connection = self._open_read_write()
            except (sqlite3.Error, OSError) as error:
                if not _indicates_corruption(error):
                    break
                self._quarantine_file(error)
            else:
                self._writable = True
                return connection
        try:
            return self._open_read_only()
        except DatabaseError:
            connection = sqlite3.connect(":memory:", isolation_level=None)
            connection.executescript(_SCHEMA)
            return connection

    def _open_read_write(self) -> sqlite3.Connection:
        create_state_directory(self.path.parent)
        connection = sqlite3.connect(self.path, isolation_level=None, timeout=1)
        try:
            version = self._file_version = self._read_format_version(connection)
            connection.executescript(_WRITER_PRAGMAS)
            connection.execute(f"PRAGMA synchronous = {'FULL' if self._durable else 'OFF'}")
            if version == 0:
                with connection:
                    connection.executescript(f"BEGIN; {_SCHEMA}")
                    # Written first, so that a power cut during the salvage cannot hide the loss.
                    if self.list_quarantined_files():
                        marker = (*LOST_RECORDS_KEY, _append_checksum(b""))
                        connection.execute(_INSERT_STATEMENTS["records"], marker)
            if self._salvage_source is not None:
                _salvage_rows(self._salvage_source, connection)
                self._salvage_source = None
            # SQLite opens a read-only file without an error, so take the write lock as a test.
            connection.executescript("BEGIN IMMEDIATE; COMMIT")
        except BaseException:
            connection.close()
            raise
        return connection

    def _open_read_only(self) -> sqlite3.Connection:
        cause = "no history is stored here. Check --state."
        # In a read-only directory, SQLite can open a WAL database only as immutable. Without a
        # write-ahead log there is no writer, and immutable mode creates no -wal or -shm file.
        modes = ("mode=ro", _IMMUTABLE) if Path(f"{self.path}-wal").exists() else (_IMMUTABLE,)
        for mode in modes if self.path.exists() else ():
            try:
                self._unlocked_mtime = self.path.stat().st_mtime_ns if mode == _IMMUTABLE else None
                uri = f"{self.path.absolute().as_uri()}?{mode}"
                connection = sqlite3.connect(uri, uri=True, isolation_level=None)
                connection.execute("PRAGMA cache_size = -256")  # KiB; the OS caches the file too
                connection.execute("BEGIN")
                if self._read_format_version(connection):
                    return connection
                connection.close()
            except sqlite3.Error as error:
                cause = f"{error}."
        raise DatabaseError(f"{self.path}: {cause}")

    def _read_format_version(self, connection: sqlite3.Connection) -> int:
        """Return the file's format version, which is 0 if it has no schema yet."""
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION:
            raise FieldcastError(
                f"{self.path} has format {version}, from a newer fieldcast. "
                f"This release reads up to format {FORMAT_VERSION}: upgrade it."
            )
        return version

    def _quarantine_file(self, cause: object) -> None:
        target = self.path.with_name(f"{_QUARANTINE_PREFIX}{time.time_ns()}.db")
        with contextlib.suppress(OSError):
            for suffix in ("", "-wal", "-shm"):
                if (source := Path(f"{self.path}{suffix}")).exists():
                    source.rename(f"{target}{suffix}")
            self._salvage_source = target
            log.error("%s is corrupt (%s). It was renamed to %s.", self.path, cause, target.name)


def _salvage_rows(corrupt_path: Path, destination: sqlite3.Connection) -> None:
    """Copy every readable row with a valid checksum, except `raw`, which could take minutes."""
    uri = f"{corrupt_path.absolute().as_uri()}?mode=ro"
    with contextlib.closing(sqlite3.connect(uri, uri=True)) as source, destination:
        destination.execute("BEGIN")
        if _are_records_intact(source):  # if the source has the marker too, it is copied below
            destination.execute("DELETE FROM records WHERE kind = ? AND key = ?", LOST_RECORDS_KEY)
        for table, key in (("journal", "id"), ("records", "kind DESC, key"), ("days", "rowid")):
            # A scan stops at the first corrupt page, so after a failure scan from the other end.
            for order in ("", f"ORDER BY {key} DESC"):
                with contextlib.suppress(sqlite3.DatabaseError, UnicodeDecodeError):
                    rows = source.execute(f"SELECT * FROM {table} {order}")
                    valid_rows = (row for row in rows if _has_valid_checksum(row[-1]))
                    destination.executemany(_INSERT_STATEMENTS[table], valid_rows)
                    break
        destination.execute("DELETE FROM records WHERE kind = 'raw'")  # the size of table `raw`


def _are_records_intact(source: sqlite3.Connection) -> bool:
    try:
        values = source.execute("SELECT value FROM records")
        return all(_has_valid_checksum(value) for (value,) in values)
    except (sqlite3.DatabaseError, UnicodeDecodeError):
        return False


def _append_checksum(blob: bytes) -> bytes:
    return blob + crc32(blob).to_bytes(_CHECKSUM_BYTES, "little")


def _has_valid_checksum(blob: object) -> bool:
    return isinstance(blob, bytes) and crc32(blob) == _CRC32_RESIDUE


def _indicates_corruption(error: Exception) -> bool:
    primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return primary_code in _CORRUPTION_CODES
