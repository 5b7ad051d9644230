import contextlib
import signal
import socket
import subprocess
import sys
import threading
import time

import pytest

from fieldcast_edge.config.schema import MAIN_BROKER, BrokerConfig
from fieldcast_edge.mqtt.connection import NetworkTransport
from fieldcast_edge.mqtt.transport import (
    MAX_QUEUED_MESSAGES,
    QOS0_EXPIRY_SECONDS,
    PersistentSession,
)
from tests.support.broker import EmbeddedBroker
from tests.support.process import TIMEOUT_SECONDS

EXPIRING_SESSION = PersistentSession(client_id="gateway", will_topic="will", expire_qos0=True)


@pytest.fixture
def transport():
    with contextlib.closing(NetworkTransport()) as transport:
        yield transport


def poll_until(transport, connection, condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, connection.error
        transport.poll([connection], timeout=0.05)
    return result


def open_connection(transport, url, session=EXPIRING_SESSION):
    settings = BrokerConfig(url=url)
    connection = transport.create_connection(MAIN_BROKER, settings, ["sensor"], session)
    poll_until(transport, connection, lambda: connection.online or connection.error)
    return connection


def test_outgoing_queue_is_bounded_and_drops_expired_messages(start_mosquitto, connect):
    mosquitto = start_mosquitto("max_queued_messages 0")
    client = connect(mosquitto, "#")
    message_count = MAX_QUEUED_MESSAGES + 500
    with contextlib.closing(NetworkTransport()) as transport:
        connection = transport.create_connection(MAIN_BROKER, BrokerConfig(url=mosquitto.url))
        for index in range(message_count):  # every 100th expires immediately
            expires = time.time() + 600 * (index % 100)
            connection.publish("count", str(index).encode(), expires=expires)
        connection.publish("advice", b"never queued", qos=0)
        connection.publish("expired", b"", expires=time.time() - 1)
        connection.publish("last", b"")
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not connection.all_acknowledged and time.monotonic() < deadline:
            transport.poll([connection], timeout=0.1)
        connection.close()
    client.wait_for("last")
    indices = [int(message.text) for message in client.get_messages("count")]
    assert indices == [index for index in range(502, message_count) if index % 100]
    assert len(client.get_messages()) == len(indices) + 1


def test_wake_ends_one_poll():
    with contextlib.closing(NetworkTransport()) as transport:
        transport.wake()
        assert transport.poll([], timeout=TIMEOUT_SECONDS)
        assert not transport.poll([], timeout=0)


def test_queued_qos_0_expires_for_a_persistent_subscriber(start_mosquitto, connect, transport):
    broker = start_mosquitto("queue_qos0_messages true")
    connect(broker, "#", client_id="plc").close()
    connection = open_connection(transport, broker.url)
    live_subscriber = connect(broker, "advice")
    connection.publish("advice", b"water", qos=0)
    connection.publish("availability", b"offline", qos=0, retain=True)
    connection.publish("forecast", b"kept")
    poll_until(transport, connection, lambda: connection.all_acknowledged)
    assert live_subscriber.wait_for("advice").text == "water"

    time.sleep(QOS0_EXPIRY_SECONDS + 1.2)  # Mosquitto compares whole seconds
    plc = connect(broker, client_id="plc")
    plc.wait_for("forecast")
    assert [message.topic for message in plc.get_messages()] == ["availability", "forecast"]
    connection.close()


@pytest.mark.parametrize("qos", [0, 1])
def test_session_keeps_its_queue_across_a_change_of_protocol(
    start_mosquitto, connect, transport, qos
):
    broker = start_mosquitto("queue_qos0_messages true")
    sensor = connect(broker, "sensor")
    open_connection(transport, broker.url, PersistentSession(client_id="gateway")).close()
    for payload in (b"after MQTT 3.1.1", b"after MQTT 5"):
        sensor.publish("sensor", payload, qos=qos)
        sensor.wait_for("sensor")
        connection = open_connection(transport, broker.url)
        assert connection.session_present
        messages = poll_until(transport, connection, connection.pop_messages)
        assert [message.payload for message in messages] == [payload]
        connection.acknowledge_messages()
        connection.close()


def test_broker_without_mqtt_5_is_used_with_3_1_1(manage_process, connect, transport, tmp_path):
    broker = manage_process(EmbeddedBroker(tmp_path)).start()
    subscriber = connect(broker, "advice")
    connection = open_connection(transport, broker.url)
    assert connection.error is None
    connection.publish("advice", b"water", qos=0)
    connection.flush()
    assert subscriber.wait_for("advice").text == "water"
    connection.close()


def test_stalled_broker_is_not_mistaken_for_one_without_mqtt_5(start_mosquitto, transport):
    broker = start_mosquitto()
    broker.send_signal(signal.SIGSTOP)
    threading.Timer(3.5, broker.send_signal, [signal.SIGCONT]).start()
    open_connection(transport, broker.url).close()
    assert "as gateway (p5," in broker.log.rpartition("New client connected")[2]


@pytest.mark.parametrize(
    ("return_code", "expected_error", "authentication_failed"),
    [
        (2, "refused the connection (Client identifier not valid)", False),
        (3, "refused the connection (Server unavailable)", False),
        (4, "rejected the login (Bad user name or password)", True),
        (5, "rejected the login (Not authorized)", True),
    ],
)
def test_connack_code_is_reported_accurately(
    transport, return_code, expected_error, authentication_failed
):
    """The mock broker answers in MQTT 3.1.1 whatever the client's version."""

    def reject_connections(server):
        with contextlib.suppress(OSError):
            while True:
                with server.accept()[0] as client:
                    client.recv(1024)
                    client.sendall(bytes([0x20, 2, 0, return_code]))

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=reject_connections, args=(server,), daemon=True).start()
        connection = open_connection(transport, f"mqtt://127.0.0.1:{server.getsockname()[1]}")
        connection.close()
    assert expected_error in connection.error
    assert connection.authentication_failed == authentication_failed


def test_plain_connection_does_not_load_ssl(mosquitto):
    program = f"""
import sys
from fieldcast_edge.config.schema import BrokerConfig
from fieldcast_edge.mqtt.connection import NetworkTransport
transport = NetworkTransport()
connection = transport.create_connection("", BrokerConfig(url="{mosquitto.url}"), ["#"])
while not connection.online:
    transport.poll([connection], 1)
connection._client.loop_read()  # with no data, which evaluates paho's `except ssl...` clauses
assert "_ssl" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=TIMEOUT_SECONDS)
