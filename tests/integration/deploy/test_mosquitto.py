"""deploy/mosquitto/, in real Mosquitto."""

import re
import time
from pathlib import Path

import pytest

from fieldcast_edge.config.source_types import SOURCE_TYPES
from tests.support.zones import ORCHARD

CONFIG_DIRECTORY = Path(__file__).parents[3] / "deploy" / "mosquitto"
ADVICE_EXPIRY_SECONDS = 2
USERS = {"fieldcast": "a", "sensor": "b", "controller": "c"}
REPORTS = ["fieldcast/north/reading", "fieldcast/north/weather", "fieldcast/north/cactus/input"]
DEVICES = [
    "application/701bfdd2/device/02005e1000000001/event/up",
    "v3/orchard@ttn/devices/node-1/up",
    "ecowitt/02005E100201",
    "ecowitt2mqtt/garden",
    "bed2/sensor/soil_moisture/state",
    "rtl_433/shed/events",
    "tele/garden-node/SENSOR",
    "weather/loop",
    "sensors/bed1",
    "stat/drip/POWER",
    "bed2/switch/valve/state",
    "bed2/valve/drip/state",
    "homeassistant/sensor/02005E100201/soilmoisture1/config",
    "homeassistant/sensor/02005E100201/soilmoisture1/state",
]
RESULTS = [
    "fieldcast/north/moisture",
    "fieldcast/orchard/advice",
    "fieldcast/orchard/advice/seconds",
    "fieldcast/north/cactus/output",
    "fieldcast/_gateway/main/availability",
]
DISCOVERY = ["homeassistant/device/fieldcast/config"]
COMMANDS = [
    "cmnd/valve/POWER",
    "zigbee2mqtt/valve/set",
    "zigbee2mqtt/valve/set/state",
    "opensprinkler/commands",
    "bed2/switch/valve/command",
    "bed2/valve/drip/command",
    "fieldcast/orchard/command",
]
ECOWITT_DISCOVERY = [topic for topic in DEVICES if topic.startswith("homeassistant/")]
CONTROLLER_DEVICES = [
    topic
    for topic in DEVICES
    if topic.startswith(("bed2/", "tele/", "stat/", "sensors/", "homeassistant/"))
]


@pytest.fixture
def shipped_broker(start_mosquitto):
    """The shipped files, on a free loopback port and with known passwords."""
    broker = start_mosquitto(start=False)
    acl = broker.directory / "acl"
    acl.write_bytes((CONFIG_DIRECTORY / "fieldcast.acl").read_bytes())
    acl.chmod(0o600)
    text = (CONFIG_DIRECTORY / "fieldcast.conf").read_text()
    for key, value in {
        "listener": f"{broker.port} 127.0.0.1",
        "password_file": broker.write_passwords(USERS),
        "acl_file": acl,
    }.items():
        text, count = re.subn(rf"(?m)^{key} .*", f"{key} {value}", text)
        assert count == 1
    broker.config_file.write_text(f"user root\npersistence_location {broker.directory}/\n{text}")
    return broker.start()


@pytest.fixture
def login(shipped_broker, connect):
    return lambda user, *filters, **options: connect(
        shipped_broker, *filters, username=user, password=USERS[user], **options
    )


@pytest.mark.parametrize("options", [{}, {"username": "sensor", "password": "wrong"}])
def test_client_without_valid_password_is_rejected(shipped_broker, connect, options):
    with pytest.raises(ConnectionRefusedError):
        connect(shipped_broker, **options)


@pytest.mark.parametrize(
    ("user", "allowed"),
    [
        ("sensor", REPORTS + DEVICES),
        ("controller", REPORTS + CONTROLLER_DEVICES + DISCOVERY + COMMANDS),
        ("fieldcast", REPORTS + RESULTS + DISCOVERY + ECOWITT_DISCOVERY + COMMANDS[-1:]),
    ],
)
def test_each_login_can_publish_only_its_own_topics(login, user, allowed):
    listener = login("fieldcast", "#")
    topics = REPORTS + DEVICES + RESULTS + DISCOVERY + COMMANDS
    login(user).publish_all([*((topic, "1") for topic in topics), (REPORTS[0], "last")])
    listener.wait_for("#", lambda message: message.text == "last")
    assert {message.topic for message in listener.get_messages()} == set(allowed)


def test_only_controllers_receive_advice(login):
    sensor, controller = login("sensor", "#"), login("controller", "#")
    login("fieldcast").publish("fieldcast/orchard/advice", "wait")
    assert controller.wait_for("fieldcast/orchard/advice").text == "wait"
    sensor.publish(REPORTS[0], "a round trip, behind anything that was sent to it")
    assert sensor.get_messages() == []


def test_readings_stay_queued_across_a_broker_restart(shipped_broker, login):
    login("fieldcast", REPORTS[0], client_id="gateway").close()
    sent = [str(number) for number in range(5000)]
    login("sensor").publish_all((REPORTS[0], text) for text in sent)
    shipped_broker.restart()
    daemon = login("fieldcast", client_id="gateway")
    daemon.wait_for(REPORTS[0], lambda message: message.text == sent[-1])
    assert [message.text for message in daemon.get_messages()] == sent


def test_qos_0_readings_stay_queued_for_an_absent_daemon(login):
    login("fieldcast", REPORTS[0], client_id="gateway").close()
    sensor = login("sensor")
    sensor.publish(REPORTS[0], "queued", qos=0)
    sensor.publish(REPORTS[1], "acknowledged after the reading")
    assert login("fieldcast", client_id="gateway").wait_for(REPORTS[0]).text == "queued"


def test_advice_is_not_queued_for_an_absent_controller(shipped_broker, login, start_daemon):
    login("controller", "fieldcast/+/advice/#", client_id="valve").close()
    observer = login("controller", "fieldcast/+/advice/#")
    config = (
        "[site]\ntrust_clock = true\n[outputs]\nplc = true\n"
        f'[broker]\nusername = "fieldcast"\npassword_env = "PASSWORD"\n{ORCHARD}'
    )
    daemon = start_daemon(
        shipped_broker,
        config=config,
        env={"PASSWORD": USERS["fieldcast"]},
        login={"username": "controller", "password": USERS["controller"]},
    )
    observer.wait_for("fieldcast/orchard/advice")
    observer.wait_for("fieldcast/orchard/advice/seconds")
    daemon.stop()
    time.sleep(ADVICE_EXPIRY_SECONDS + 1.5)  # Mosquitto counts whole seconds

    controller = login("controller", client_id="valve")
    login("fieldcast").publish("fieldcast/orchard/advice", "new", qos=0)
    assert controller.wait_for("fieldcast/orchard/advice/#").text == "new"


def list_documented_device_topics():
    """Return one concrete topic for each topic filter of each device in docs/."""
    topics = set()
    for page in (CONFIG_DIRECTORY.parents[1] / "docs").glob("*.md"):
        text = page.read_text("utf-8")
        filters = re.findall(r'topic = "([^"]+)"', text)
        filters += re.findall(r"(?m)^\s*topic: (.+)", text)
        topics |= {re.sub(r"[+#]", "x", topic_filter) for topic_filter in filters}
    defaults = (source.topic_template for source in SOURCE_TYPES.values() if source.topic_template)
    return topics | {topic.replace("{id}", "node").replace("+", "x") for topic in defaults}


def test_acl_passes_every_documented_topic(login):
    listener, topics = login("fieldcast", "#"), list_documented_device_topics()
    assert "stat/drip/POWER" in topics
    for user in ("sensor", "controller"):
        login(user).publish_all([*((topic, "1") for topic in topics), (REPORTS[0], user)])
        listener.wait_for(REPORTS[0], lambda message, user=user: message.text == user)
    assert topics <= {message.topic for message in listener.get_messages()}
