"""Fixtures that start real brokers, MQTT clients and gateway daemons."""

import os
from pathlib import Path

import pytest

from tests.support.broker import EmbeddedBroker, Mosquitto, find_mosquitto
from tests.support.client import Client
from tests.support.daemon import DaemonProcess

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

pytest_plugins = ["tests.support.model_fixtures"]
collect_ignore = ["install"]  # needs root and network access; run by `make test-install`


@pytest.fixture(scope="session")
def shared():
    """The directory of real data next to the checkout. Skips the test if it is absent."""
    directory = Path(__file__).resolve().parents[2] / "shared"
    if not directory.is_dir():
        pytest.skip("needs the real data in ../shared")
    return directory


@pytest.fixture
def manage_process(request):
    """A function that registers a `Process` to be killed, and its log printed, after the test."""

    def register_process(process):
        def clean_up():
            process.kill()
            if process.log_file.exists():
                print(f"--- {process.log_file}\n{process.log[-8000:]}")

        request.addfinalizer(clean_up)
        return process

    return register_process


@pytest.fixture
def start_mosquitto(manage_process, tmp_path_factory):
    """A factory that takes the options of `Mosquitto`. `start=False` skips the launch."""
    if find_mosquitto() is None:
        pytest.skip("needs Mosquitto")

    def start_mosquitto(extra_config="", *, start=True, **options):
        broker = manage_process(
            Mosquitto(tmp_path_factory.mktemp("broker"), extra_config, **options)
        )
        return broker.start() if start else broker

    return start_mosquitto


@pytest.fixture
def mosquitto(start_mosquitto):
    """A running Mosquitto with the default options."""
    return start_mosquitto()


@pytest.fixture
def broker(request, manage_process, tmp_path_factory):
    """The `mosquitto` fixture if Mosquitto is installed, and the embedded broker otherwise."""
    if find_mosquitto():
        return request.getfixturevalue("mosquitto")
    return manage_process(EmbeddedBroker(tmp_path_factory.mktemp("broker"))).start()


@pytest.fixture
def connect(request):
    """A factory that connects a `Client` to a broker and subscribes it to the given filters."""

    def connect_client(broker, *filters, **options):
        client = Client(broker.port, *filters, **options)
        request.addfinalizer(client.close)
        return client

    return connect_client


@pytest.fixture
def client(broker, connect):
    """A client of `broker` that is subscribed to every topic."""
    return connect(broker, "#")


@pytest.fixture
def start_daemon(manage_process, tmp_path_factory):
    """A factory that takes the options of `DaemonProcess`. `start=False` skips the launch."""

    def start_daemon(broker, *arguments, directory=None, start=True, **options):
        directory = directory or tmp_path_factory.mktemp("gateway")
        daemon = manage_process(DaemonProcess(broker, directory, *arguments, **options))
        return daemon.start() if start else daemon

    return start_daemon
