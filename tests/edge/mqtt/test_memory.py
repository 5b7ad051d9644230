from fieldcast_edge.config.schema import MAIN_BROKER, BrokerConfig
from fieldcast_edge.mqtt.memory import MemoryTransport
from fieldcast_edge.mqtt.transport import PersistentSession

SESSION = PersistentSession(client_id="gateway", will_topic="availability")


class Harness:
    """A transport with a settable clock and a log of published (topic, payload) pairs."""

    def __init__(self):
        self.time = 0.0
        self.published = []
        self.transport = MemoryTransport(lambda: self.time, self._on_publish)

    def connect(self, session=SESSION):
        connection = self.transport.create_connection(
            MAIN_BROKER, BrokerConfig(), ["sensor/+"], session
        )
        self.transport.poll([connection], timeout=0)
        return connection

    def receive(self, connection):
        self.transport.poll([connection], timeout=0)
        return [(message.payload, message.dup) for message in connection.pop_messages()]

    def _on_publish(self, topic, payload, retain):
        self.published.append((topic, payload))


def test_only_subscribed_topics_are_delivered_including_own_publications():
    harness = Harness()
    connection = harness.connect()
    harness.transport.deliver("other", b"ignored")
    assert not harness.transport.has_pending_events
    harness.transport.deliver("sensor/a", b"external")
    connection.publish("sensor/b", b"own")
    assert harness.receive(connection) == [(b"external", False), (b"own", False)]


def test_killed_client_triggers_the_will_and_receives_unacknowledged_messages_again():
    harness = Harness()
    connection = harness.connect()
    harness.transport.deliver("sensor/a", b"acknowledged")
    harness.receive(connection)
    connection.acknowledge_messages()
    harness.transport.deliver("sensor/a", b"unacknowledged")
    harness.receive(connection)
    harness.transport.abort_connections()
    harness.transport.deliver("sensor/a", b"queued")

    connection = harness.connect()
    assert connection.session_present
    assert harness.published == [("availability", b"offline")]
    assert harness.receive(connection) == [(b"unacknowledged", True), (b"queued", False)]


def test_different_client_id_starts_an_empty_session():
    harness = Harness()
    harness.connect().close()
    harness.transport.deliver("sensor/a", b"queued")
    connection = harness.connect(PersistentSession(client_id="other"))
    assert not connection.session_present
    assert harness.receive(connection) == []
    assert harness.published == []


def test_outage_queues_qos_1_publications_until_they_expire():
    harness = Harness()
    connection = harness.connect(session=None)
    harness.transport.set_available(False)
    harness.receive(connection)
    connection.publish("advice", b"dropped", qos=0)
    connection.publish("forecast", b"expired", expires=50)
    connection.publish("forecast", b"valid", expires=150)

    harness.time = 100
    harness.transport.set_available(True)
    harness.receive(connection)
    assert harness.published == [("forecast", b"valid")]
    assert (connection.connection_count, connection.dropped_count) == (2, 1)
