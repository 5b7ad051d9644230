import socket

import pytest
from flask import Flask
from werkzeug.exceptions import TooManyRequests

from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.monitoring.web.access import HostValidator, PasswordChecker
from fieldcast_edge.monitoring.web.context import Dashboard
from fieldcast_edge.monitoring.web.server import DashboardServer, ListenAddress, read_password
from fieldcast_edge.storage.request_spool import list_requests

PASSWORD = "correct hörse"


@pytest.fixture
def gateway(start_gateway):
    return start_gateway()


def test_every_route_except_login_and_static_files_needs_the_password(gateway):
    client = gateway.create_client(password=PASSWORD)
    for rule in client.application.url_map.iter_rules():
        if rule.endpoint not in ("log_in", "static"):
            method = "POST" if "POST" in rule.methods else "GET"
            response = client.open(rule.rule.replace("<name>", "orchard"), method=method)
            assert response.status_code == 401 or response.location.startswith("/login"), rule


def test_login_lasts_through_a_restart_until_logout_or_a_new_password(gateway):
    client = gateway.create_client(password=PASSWORD)
    assert gateway.post_form(client, "/login", password="wrong").status_code == 403
    assert (
        "Actions" in gateway.post_form(client, "/login?next=/zones/orchard", password=PASSWORD).text
    )
    for password, expected_status in [(PASSWORD, 200), ("another password", 303)]:
        restarted = gateway.create_client(password=password)
        restarted.set_cookie("fieldcast_session", client.get_cookie("fieldcast_session").value)
        assert restarted.get("/").status_code == expected_status
    gateway.post_form(client, "/logout")
    assert client.get("/").status_code == 303


@pytest.mark.parametrize(
    "target", ["//example.org", "https://example.org", "/\\example.org", "/\t/a"]
)
def test_redirects_stay_on_this_site(gateway, target):
    response = gateway.post_form(gateway.create_client(), "/units", system="us", next=target)
    assert response.request.url == "http://localhost/"


def test_metrics_accept_basic_authentication_and_limit_failures(gateway):
    client = gateway.create_client(password=PASSWORD)
    assert client.get("/metrics", auth=("anyone", PASSWORD)).status_code == 200
    statuses = [client.get("/metrics", auth=("a", "wrong")).status_code for _ in range(6)]
    assert statuses == [401] * 5 + [429]
    assert gateway.post_form(client, "/login", password=PASSWORD).status_code == 429


def test_failure_limit_is_per_address_and_expires():
    now = 0
    checker, app = PasswordChecker(PASSWORD, lambda: now), Flask(__name__)

    def check_password(address, password):
        with app.test_request_context(environ_base={"REMOTE_ADDR": address}):
            return checker.check_password(password)

    assert not any(check_password("192.0.2.1", "wrong") for _ in range(5))
    with pytest.raises(TooManyRequests):
        check_password("192.0.2.1", PASSWORD)
    assert check_password("192.0.2.2", PASSWORD)
    now = 61
    assert check_password("192.0.2.1", PASSWORD)


def test_action_needs_a_post_with_the_sessions_token(gateway):
    client = gateway.create_client()
    assert client.get("/zones/orchard/pause").status_code == 405
    for data in ({}, {"csrf_token": ""}, {"csrf_token": "ö"}):
        assert client.post("/zones/orchard/pause", data=data).status_code == 403
    assert not list_requests(gateway.replay.state_directory)


def test_foreign_host_header_is_rejected(gateway):
    response = gateway.create_client().get("/api/status", headers={"Host": "example.org"})
    assert response.status_code == 400
    assert "--allow-host" in response.text


def test_host_validator_accepts_only_addresses_and_own_names():
    validator, name = HostValidator(["Farm.example.org"]), socket.gethostname().partition(".")[0]
    allowed = ["localhost:8080", "192.0.2.1", "[::1]:80", f"{name}.local:8080", "farm.example.org"]
    rejected = ["", f"{name}.example.org", "localhost.example.org", "127.0.0.1.example.org", "a:b"]
    assert [host for host in allowed + rejected if validator.is_allowed(host)] == allowed


def test_address_other_than_loopback_needs_a_password(gateway):
    with pytest.raises(FieldcastError, match="needs a password"):
        DashboardServer(Dashboard(reader=gateway.reader), ListenAddress("0.0.0.0:0"))


@pytest.mark.parametrize("text", ["8080", ":8080", "127.0.0.1:x", "127.0.0.1:99999", "[::1"])
def test_invalid_listen_address_error_gives_an_example(text):
    with pytest.raises(FieldcastError, match=r"such as 127\.0\.0\.1:8080"):
        ListenAddress(text)


def test_empty_password_file_does_not_disable_the_login(tmp_path):
    (tmp_path / "password").write_text("\n")
    with pytest.raises(FieldcastError, match="at least 8"):
        read_password(tmp_path / "password")
