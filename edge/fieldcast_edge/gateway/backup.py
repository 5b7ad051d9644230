"""Backup and restore: one zip file with a gateway's configuration, models and database."""

import contextlib
import filecmp
import shutil
import tempfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterable
from math import inf
from pathlib import Path

from fieldcast_edge.config.schema import MAIN_BROKER, Config
from fieldcast_edge.core.util.atomic_write import replace_atomically
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.gateway.model_registry import MODEL_SUFFIXES
from fieldcast_edge.gateway.state import open_read_only
from fieldcast_edge.storage.database import DATABASE_FILE_NAME, Database, DatabaseError
from fieldcast_edge.storage.history import History
from fieldcast_edge.storage.lock import StateLock
from fieldcast_edge.storage.records import RecordStore

BACKUP_FORMAT = "2"  # the members of format 1, with a database of up to format 2
_READABLE_FORMATS = (b"1", b"2")

_FORMAT_MEMBER = "fieldcast-backup-format"
_CONFIG_MEMBER = "gateway.toml"
_MODELS_MEMBER = "models"
_DATABASE_SIDECAR_SUFFIXES = ("-wal", "-shm")

# Takes the backup's records, those of the replaced database and the zone names. Returns a report.
ZoneReconciler = Callable[[RecordStore, RecordStore | None, Iterable[str]], list[str]]


def create_backup(config: Config, config_file: Path | None, path: Path) -> list[str]:
    """Write a backup to `path`, and return its member names. Safe while the daemon is running.

    The file has mode 0600, because it may contain passwords.
    """
    model_directory = Path(config.gateway.models)
    members = {_CONFIG_MEMBER: config_file} if config_file else {}
    for model_path in sorted(model_directory.rglob("*")):
        if model_path.suffix in MODEL_SUFFIXES:
            relative_path = model_path.relative_to(model_directory).as_posix()
            members[f"{_MODELS_MEMBER}/{relative_path}"] = model_path
    members |= {name: file for name, file in _get_credential_files(config).items() if file.exists()}
    with (
        # Next to the output, because a Pi's /tmp may be too small for the database.
        tempfile.TemporaryDirectory(dir=path.parent) as temporary_directory,
        replace_atomically(path) as temporary_path,
    ):
        members[DATABASE_FILE_NAME] = Path(temporary_directory, DATABASE_FILE_NAME)
        with open_read_only(config) as state:
            state.history.database.copy_to(members[DATABASE_FILE_NAME])
        temporary_path.touch(0o600)
        with zipfile.ZipFile(
            temporary_path, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
        ) as archive:
            archive.writestr(_FORMAT_MEMBER, BACKUP_FORMAT)
            for name, file in members.items():
                archive.write(file, name)
    return list(members)


def restore_backup(
    path: Path,
    config_file: Path,
    read_config: Callable[[Path | None], Config],
    reconcile_zones: ZoneReconciler,
) -> list[str]:
    """Restore the backup at `path`, and return a report line for each action.

    Files that are replaced are renamed to `*.before-<timestamp>`, never deleted.

    Args:
        config_file: The destination of the backup's gateway.toml.
        read_config: Loads a configuration file, or the defaults for None. The result determines
            the state and model directories.
        reconcile_zones: Updates the zones' records before the database is put in place.

    Raises:
        FieldcastError: The backup is invalid or too large, or a daemon is running.
    """
    report, timestamp = [], time.strftime("%Y%m%d-%H%M%S")
    config_file.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        extracted = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=config_file.parent)))
        _extract_backup(path, extracted)
        config = read_config(config_file if config_file.exists() else None)
        if has_config := (extracted / _CONFIG_MEMBER).exists():
            # Loaded from the destination directory, so that its relative paths resolve there.
            staged_config_file = config_file.with_name(f".{config_file.name}.{timestamp}")
            stack.callback(staged_config_file.unlink)
            shutil.copyfile(extracted / _CONFIG_MEMBER, staged_config_file)
            config = read_config(staged_config_file)
        state_directory = Path(config.gateway.state)
        stack.callback(StateLock(state_directory, timeout_seconds=0).release)
        zone_report = _reconcile_database(extracted, config, reconcile_zones)
        report += _restore_file(
            extracted / DATABASE_FILE_NAME,
            state_directory / DATABASE_FILE_NAME,
            timestamp,
            _DATABASE_SIDECAR_SUFFIXES,
        )
        for model_path in sorted((extracted / _MODELS_MEMBER).rglob("*")):
            if model_path.is_file():
                relative_path = model_path.relative_to(extracted / _MODELS_MEMBER)
                destination = Path(config.gateway.models, relative_path)
                report += _restore_file(model_path, destination, timestamp)
        for name, file in _get_credential_files(config).items():
            # An existing file belongs to this machine's broker, so it is kept.
            if (extracted / name).exists() and not file.exists():
                file.parent.mkdir(parents=True, exist_ok=True)
                file.touch(0o600)
                file.write_bytes((extracted / name).read_bytes())
                report.append(f"restored {file}")
        if has_config:
            report += _restore_file(extracted / _CONFIG_MEMBER, config_file, timestamp)
    return report + zone_report


def _reconcile_database(
    extracted: Path, config: Config, reconcile_zones: ZoneReconciler
) -> list[str]:
    """Apply `reconcile_zones` to the extracted database, and return its report."""
    if not config.zones:
        return []
    with contextlib.closing(Database(extracted, writer=True)) as database:
        history = History(database, inf)
        try:
            replaced = Database(Path(config.gateway.state), writer=False)
            with contextlib.closing(replaced):
                report = reconcile_zones(history.records, RecordStore(replaced), config.zones)
        except DatabaseError:  # the replaced database is missing or corrupt
            history.records.pending.clear()
            report = reconcile_zones(history.records, None, config.zones)
        history.write_records()
    return report


def _restore_file(
    source: Path, destination: Path, timestamp: str, sidecar_suffixes: tuple[str, ...] = ()
) -> list[str]:
    """Copy `source` over `destination`, renaming the old file and its sidecar files first."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    exists = destination.exists()
    if exists and not sidecar_suffixes and filecmp.cmp(source, destination, shallow=False):
        return []
    renamed_path = f"{destination}.before-{timestamp}"
    with replace_atomically(destination) as temporary_path:
        shutil.copyfile(source, temporary_path)
        for suffix in ("", *sidecar_suffixes):
            if (old_path := Path(f"{destination}{suffix}")).exists():
                old_path.rename(renamed_path + suffix)
    report = [f"kept the old one as {renamed_path}"] if exists else []
    return [*report, f"restored {destination}"]


def _extract_backup(path: Path, directory: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.read(_FORMAT_MEMBER) not in _READABLE_FORMATS:
                raise FieldcastError(f"{path} is from a newer fieldcast. Upgrade this one.")
            size = sum(member.file_size for member in archive.infolist())
            if size > shutil.disk_usage(directory).free / 2:
                raise FieldcastError(
                    f"{path}: restoring needs {2 * size:,} bytes free in {directory.parent}."
                )
            archive.extractall(directory)
    except (zipfile.BadZipFile, KeyError, zlib.error, EOFError) as error:
        raise FieldcastError(f"{path} is not a valid fieldcast backup ({error}).") from None
    Database(directory, writer=False).close()  # raises if it is corrupt or of a newer format


def _get_credential_files(config: Config) -> dict[str, Path]:
    """Return the brokers' password and certificate files, by member name."""
    return {
        f"brokers/{'_main' if name == MAIN_BROKER else name}/{key}": Path(file)
        for name, broker in config.all_brokers.items()
        for key in broker.FILE_KEYS
        if (file := getattr(broker, key))
    }
