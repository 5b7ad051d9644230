import signal
import ssl
import time

import pytest
import trustme

from fieldcast_edge.mqtt.transport import QOS0_EXPIRY_SECONDS
from tests.integration.daemon.helpers import (
    SITE_CONFIG,
    get_current_hour_start,
    make_reading,
    publish_hourly_readings,
    run_edge_cli,
    wait_for_availability,
    wait_for_forecast,
    wait_for_problem,
)
from tests.support.zones import ORCHARD

PASSWORD = "s3cret-Ω-phrase"


def assert_forecast_is_published(client, station):
    forecast = publish_hourly_readings(client, station, get_current_hour_start(), 1)
    assert forecast["station"] == station


def run_failing_check(url, directory):
    return run_edge_cli("check", "--broker", url, cwd=directory, expect_failure=True)


def test_daemon_waits_for_the_broker_and_resubscribes_after_its_restart(
    start_mosquitto, connect, start_daemon
):
    broker = start_mosquitto(start=False)
    daemon = start_daemon(broker, config=SITE_CONFIG, start=False).launch()
    daemon.wait_for_log("cannot connect")
    for station in ("north", "south"):
        client = connect(broker.start(), "#")
        wait_for_availability(client, "online")
        assert_forecast_is_published(client, station)
        client.close()
        broker.stop()


def test_keepalive_timeout_triggers_a_reconnect(mosquitto, connect, start_daemon):
    daemon = start_daemon(mosquitto, config=SITE_CONFIG + "[broker]\nkeepalive = 2\n")
    mosquitto.send_signal(signal.SIGSTOP)
    daemon.wait_for_log("the keepalive timed out")
    mosquitto.send_signal(signal.SIGCONT)
    assert_forecast_is_published(connect(mosquitto, "#"), "north")


def test_second_broker_supplies_readings_and_fails_independently(
    start_mosquitto, connect, start_daemon
):
    main, second = start_mosquitto(), start_mosquitto()
    config = f"""{SITE_CONFIG}
[brokers.things]
url = "{second.url}"
[devices.probe]
source = "json"
broker = "things"
topic = "v3/farm/probe"
station = "north"
"""
    daemon, client = start_daemon(main, config=config), connect(main, "#")
    daemon.wait_for_log(f"connected to {second.url}")
    now = get_current_hour_start()
    connect(second).publish("v3/farm/probe", make_reading(now))
    assert wait_for_forecast(client, "north", now)["station"] == "north"
    client.clear()
    second.stop()
    health = wait_for_problem(client, second.url)
    assert health["status"] == "degraded"
    assert health["brokers"] == {main.url: True, second.url: False}
    assert_forecast_is_published(client, "south")


@pytest.mark.parametrize("setting", ['password_file = "secret"', 'password_env = "BROKER_SECRET"'])
def test_password_is_used_and_never_logged_or_published(
    start_mosquitto, connect, start_daemon, setting
):
    broker = start_mosquitto(users={"gw": PASSWORD})
    login = {"username": "gw", "password": PASSWORD}
    config, env = f'[broker]\nusername = "gw"\n{setting}\n', {"BROKER_SECRET": PASSWORD}
    daemon = start_daemon(broker, config=config, login=login, env=env, start=False)
    (daemon.directory / "secret").write_text(PASSWORD + "\r\n", encoding="utf-8-sig")
    daemon.start()
    client = connect(broker, "#", **login)
    assert_forecast_is_published(client, "north")
    assert not any(b"s3cret" in message.payload for message in client.get_messages())
    assert "s3cret" not in daemon.log


def test_rejected_login_is_reported_without_the_password(start_mosquitto, start_daemon):
    broker = start_mosquitto(users={"gw": "another"})
    config = '[broker]\nusername = "gw"\npassword_file = "secret"\n'
    daemon = start_daemon(broker, config=config, start=False)
    (daemon.directory / "secret").write_text(PASSWORD, encoding="utf-8")
    daemon.launch().wait_for_log("the broker rejected the login")
    login_output = run_failing_check(broker.url, daemon.directory)
    assert "rejected the login" in login_output
    url_output = run_failing_check(broker.url.replace("//", "//gw:s3cret@"), daemon.directory)
    assert "must not contain credentials" in url_output
    assert "s3cret" not in daemon.log + login_output + url_output


def test_tls_verifies_the_broker_and_presents_a_client_certificate(
    tmp_path, start_mosquitto, connect, start_daemon
):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    for name, identity in {"server": "127.0.0.1", "client": "gateway.example"}.items():
        certificate = authority.issue_cert(identity)
        certificate.cert_chain_pems[0].write_to_path(tmp_path / f"{name}.pem")
        certificate.private_key_pem.write_to_path(tmp_path / f"{name}.key")
    broker = start_mosquitto(
        f"cafile {tmp_path}/ca.pem\ncertfile {tmp_path}/server.pem\n"
        f"keyfile {tmp_path}/server.key\nrequire_certificate true"
    )
    context = ssl.create_default_context(cafile=tmp_path / "ca.pem")
    context.load_cert_chain(tmp_path / "client.pem", tmp_path / "client.key")
    url = f"mqtts://127.0.0.1:{broker.port}"
    config = '[broker]\nca_file = "ca.pem"\ncert_file = "client.pem"\nkey_file = "client.key"\n'
    start_daemon(broker, directory=tmp_path, config=config, url=url, login={"tls": context})
    client = connect(broker, "#", tls=context)
    assert publish_hourly_readings(client, "north", get_current_hour_start(), 100)["p50"]

    wrong_hostname_url = url.replace("127.0.0.1", "localhost")
    assert "certificate is not trusted" in run_failing_check(wrong_hostname_url, tmp_path)
    unconfigured_directory = tmp_path / "unconfigured"
    unconfigured_directory.mkdir()
    assert "set ca_file" in run_failing_check(url, unconfigured_directory)


def test_queued_advice_and_plc_values_never_reach_a_reconnecting_controller(
    start_mosquitto, connect, start_daemon
):
    broker = start_mosquitto("queue_qos0_messages true")
    connect(broker, "fieldcast/orchard/#", "barrier", client_id="controller").close()
    daemon = start_daemon(broker, config=SITE_CONFIG + ORCHARD + "[outputs]\nplc = true\n")
    client = connect(broker, "#")
    publish_hourly_readings(client, "north", get_current_hour_start(), 3, soil_moisture=0.21)
    client.wait_for("fieldcast/orchard/advice", lambda message: message.json["action"] == "water")
    client.wait_for("fieldcast/orchard/advice/action", lambda message: message.text == "2")
    daemon.kill()

    time.sleep(QOS0_EXPIRY_SECONDS + 1.2)  # Mosquitto compares whole seconds
    client.publish("barrier", b"", qos=0)
    controller = connect(broker, client_id="controller")
    controller.wait_for("barrier")
    assert [message.topic for message in controller.get_messages()] == ["barrier"]
