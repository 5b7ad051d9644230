"""A replayed gateway whose state directory is read as `fieldcast-edge serve` reads it."""

import contextlib
import re
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

import pytest

from fieldcast_edge import config_file
from fieldcast_edge.daemon.replay import Replay
from fieldcast_edge.monitoring.state_reader import StateReader
from fieldcast_edge.monitoring.web.app import create_app
from fieldcast_edge.monitoring.web.context import Dashboard
from tests.edge.daemon.helpers import HOUR, START_TIME, ZONE_CONFIG, send_reading

CONFIG = ZONE_CONFIG.replace("[site]", '[site]\ntimezone = "Europe/Berlin"') + "area_m2 = 100\n"


class MonitoredGateway:
    def __init__(self, directory, config_text):
        self.config_path = directory / "gateway.toml"
        self.config_path.write_text(config_text, encoding="utf-8")
        load_config = partial(config_file.load, self.config_path)
        self.replay = Replay(load_config, START_TIME, directory / "state")
        self.reader = StateReader(load_config, self.config_path)

    def send_hours(self, moisture, hours=1, station="north", **values):
        """Send a reading at the end of each of the next `hours`, then wait for the commit."""
        for index in range(hours):
            time = (self.replay.time // HOUR + 1) * HOUR
            send_reading(
                self.replay, time, station, soil_moisture=moisture - index / 5000, **values
            )
        self.advance(60)

    def advance(self, seconds):
        self.replay.advance_to(self.replay.time + seconds)

    def create_client(self, **options):
        dashboard = Dashboard(reader=self.reader, get_time=lambda: self.replay.time, **options)
        app = create_app(dashboard)
        app.testing = True
        return app.test_client()

    def post_form(self, client, path, **fields):
        """Post with a valid CSRF token while the daemon runs, and return the resulting page."""
        page = client.get("/", follow_redirects=True).text
        fields["csrf_token"] = re.search('name="csrf_token" value="(.*?)"', page)[1]
        with ThreadPoolExecutor(1) as executor:
            future = executor.submit(client.post, path, data=fields)
            while not wait([future], timeout=0.01).done:
                self.advance(0.01)
        self.advance(30)
        response = future.result()
        return client.get(response.location) if response.status_code == 303 else response


@pytest.fixture
def start_gateway(tmp_path):
    with contextlib.ExitStack() as stack:

        def start(extra_config="", config_text=CONFIG):
            gateway = MonitoredGateway(tmp_path, config_text + extra_config)
            stack.callback(gateway.replay.close)
            return gateway

        yield start


@pytest.fixture
def gateway(start_gateway):
    """A gateway whose orchard has had three hours of readings, 8 mm below field capacity."""
    gateway = start_gateway()
    gateway.send_hours(0.30, hours=3, air_temperature=20, rain=0, battery=87)
    return gateway
