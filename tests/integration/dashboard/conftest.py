"""`fieldcast-edge serve` as a process, on the demo's simulated farm."""

import contextlib
import shutil
import sys
import threading
import time
from concurrent.futures import Future
from types import SimpleNamespace

import pytest

from fieldcast_edge.storage.request_spool import SYNC_REQUEST
from fieldcast_train.demo.farm import SimulatedFarm
from tests.support.broker import find_free_port
from tests.support.process import Process

PASSWORD = "a test password"


def run_farm(directory, started, stop):
    """Run the farm in real time. A replay must stay in the thread that created it."""
    try:
        with contextlib.closing(SimulatedFarm(directory, time.time(), days=2)) as farm:
            farm.advance_to(time.time())
            farm.replay.submit_request(SYNC_REQUEST, None)
            started.set_result(farm.config_path)
            while not stop.wait(0.1):
                farm.advance_to(time.time())
    except Exception as error:
        started.set_exception(error)


@pytest.fixture(scope="module")
def dashboard(tmp_path_factory):
    directory, started, stop = tmp_path_factory.mktemp("farm"), Future(), threading.Event()
    thread = threading.Thread(target=run_farm, args=(directory, started, stop))
    thread.start()
    with contextlib.ExitStack() as stack:
        stack.callback(thread.join)
        stack.callback(stop.set)
        address = f"127.0.0.1:{find_free_port()}"
        command = [sys.executable, "-m", "fieldcast_edge", "serve", str(started.result())]
        (directory / "dashboard-password").write_text(f"{PASSWORD}\n")
        server = Process([*command, "--listen", address], directory / "serve.log")
        server.launch()
        stack.callback(server.stop)
        server.wait_for_log("The dashboard is at")
        yield SimpleNamespace(address=address, url=f"http://{address}", password=PASSWORD)


@pytest.fixture(scope="session")
def find_program():
    def find(name):
        return shutil.which(name) or pytest.skip(f"{name} is not installed")

    return find
