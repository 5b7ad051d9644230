"""Repeated read-only access to the state directory from a long-running process."""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from fieldcast_edge.config.schema import Config
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.gateway.model_registry import ModelRegistry
from fieldcast_edge.gateway.state import GatewayState
from fieldcast_edge.services.weather.stage import WeatherStage
from fieldcast_edge.storage.lock import is_locked

log = logging.getLogger(__name__)


class StateReader:
    """Opens a new snapshot of the state for each use, and keeps the models loaded in between.

    Unlike `open_read_only`, it does not ask the daemon to commit, so reading causes no disk
    writes. A snapshot can therefore be up to `commit_seconds` old.

    Args:
        read_config: Called at construction, and whenever `config_path` has been modified.
    """

    def __init__(self, read_config: Callable[[], Config], config_path: Path | None = None) -> None:
        self._read_config, self._config_path = read_config, config_path
        self._lock = threading.RLock()  # models are not thread-safe
        self._config_signature = self._get_config_signature()
        self._apply_config(read_config())

    def get_config(self) -> Config:
        """Return the current configuration. An invalid edit leaves the previous one in use."""
        with self._lock:
            if (signature := self._get_config_signature()) != self._config_signature:
                self._config_signature = signature
                try:
                    self._apply_config(self._read_config())
                except FieldcastError as error:
                    log.warning("%s The previous configuration stays in use.", error)
            return self._config

    @contextlib.contextmanager
    def open_state(self) -> Iterator[GatewayState]:
        """Yield a snapshot. Other threads wait until it is closed.

        Raises:
            FieldcastError: The database is missing or unreadable.
        """
        with self._lock:
            config = self.get_config()
            daemon_running = is_locked(Path(config.gateway.state))
            state = GatewayState(config, writer=False, daemon_running=daemon_running)
            with contextlib.closing(state):
                self._models.refresh()
                state.reconfigure(config, self._models)
                state.engine.set_stage(WeatherStage(config, state.records))
                yield state

    def _apply_config(self, config: Config) -> None:
        self._config = config
        self._models = ModelRegistry(Path(config.gateway.models), config.gateway.runtime)

    def _get_config_signature(self) -> tuple[int, int] | None:
        if self._config_path is None:
            return None
        try:
            status = self._config_path.stat()
        except OSError:  # an editor is replacing the file
            return None
        return status.st_mtime_ns, status.st_size
