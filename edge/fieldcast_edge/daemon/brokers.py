"""The daemon's broker connections: a persistent session on each, and a will on the main one."""

import socket
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from zlib import crc32

from fieldcast_edge.config.schema import MAIN_BROKER, Config
from fieldcast_edge.daemon.backlog import BacklogTracker, SessionCheckpoint
from fieldcast_edge.mqtt.subscriptions import merge_overlapping_filters
from fieldcast_edge.mqtt.transport import Connection, PersistentSession, Transport
from fieldcast_edge.storage.codecs import msgpack_codec
from fieldcast_edge.storage.records import RecordKind, RecordStore, RecordTable

# Every filter ever subscribed to, by broker name: a persistent session keeps its subscriptions.
_SESSION_FILTERS = RecordTable(RecordKind.FILTERS, msgpack_codec(set[str]))


class BrokerPool:
    """The connections and their backlog trackers, by broker name.

    Args:
        checkpoints: The stored session checkpoints of each commit, oldest first.
    """

    def __init__(
        self,
        transport: Transport,
        records: RecordStore,
        checkpoints: Sequence[Mapping[str, SessionCheckpoint]],
    ) -> None:
        self._transport, self._records, self._checkpoints = transport, records, checkpoints
        self.connections: dict[str, Connection] = {}
        self.backlogs: dict[str, BacklogTracker] = {}

    @property
    def main(self) -> Connection:
        """The connection to the main broker, which receives all output."""
        return self.connections[MAIN_BROKER]

    def is_synchronizing(self) -> bool:
        """Return whether any broker has yet to respond, or to deliver its queued messages."""
        for name, connection in self.connections.items():
            is_first_attempt = not (connection.connection_count or connection.error)
            if is_first_attempt or self.backlogs[name].is_synchronizing:
                return True
        return False

    def create_connections(self, config: Config) -> dict[str, Connection]:
        """Return inactive connections for `config`, reusing the online ones that are unchanged.

        Raises:
            FieldcastError: A broker's URL or credentials are invalid.
        """
        topics, connections = config.gateway.topics, {}
        # Unique to this gateway, and stable across restarts even if the database is lost.
        # Changing the client id would abandon the queued messages of existing sessions.
        identity = f"{socket.gethostname()} {Path(config.gateway.state).resolve()} {topics.gateway}"
        for name, settings in config.all_brokers.items():
            session = PersistentSession(
                client_id=f"fieldcast-{crc32(f'{identity} {name}'.encode()):08x}",
                will_topic=topics.availability if name == MAIN_BROKER else None,
                # Advice must not reach a persistent subscriber late, from the broker's queue.
                expire_qos0=name == MAIN_BROKER and bool(config.zones),
            )
            # Created in either case, so that a reload validates the credential files.
            connections[name] = self._transport.create_connection(name, settings, (), session)
            active = self.connections.get(name)
            if (
                active
                and active.online
                and (active.settings, active.session) == (settings, session)
            ):
                connections[name] = active
        return connections

    def activate(
        self,
        connections: dict[str, Connection],
        get_topic_filters: Callable[[str], set[str]],
        marker_topic: str,
    ) -> None:
        """Replace the active connections with `connections`, and update their subscriptions.

        Args:
            get_topic_filters: Returns the filters to subscribe to, given a broker name.
            marker_topic: The topic of the main broker's end-of-backlog marker.
        """
        for name, connection in self.connections.items():
            if connections.get(name) is not connection:
                _close_connection(connection)
        self.connections = connections
        for name, connection in connections.items():
            if name not in self.backlogs:
                checkpoints = [sessions[name] for sessions in self._checkpoints if name in sessions]
                self.backlogs[name] = BacklogTracker(checkpoints)
            filters = get_topic_filters(name)
            if name == MAIN_BROKER:
                self.backlogs[name].marker_topic = marker_topic
                filters.add(marker_topic)
            if connection.session and connection.session.expire_qos0:
                filters = merge_overlapping_filters(filters)  # MQTT 5 sends a copy for each match
            previous_filters = _SESSION_FILTERS.get(self._records, name) or set()
            connection.subscribe(filters, previous_filters)
            if not filters <= previous_filters:
                _SESSION_FILTERS.put(self._records, name, filters | previous_filters)
        self._checkpoints = ()

    def close(self) -> None:
        """Publish "offline" and disconnect from every broker."""
        for connection in self.connections.values():
            _close_connection(connection)


def _close_connection(connection: Connection) -> None:
    # A broker does not publish the will after a clean disconnect.
    if connection.session and connection.session.will_topic:
        connection.publish(connection.session.will_topic, b"offline", qos=0, retain=True)
    connection.close()
