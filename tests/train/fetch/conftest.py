"""A local HTTP server that mocks USCRN, PVGIS and Open-Meteo."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from fieldcast_train.fetch import Downloader, download
from tests.train.files.synthetic import make_uscrn_row

USCRN_STATIONS = (
    "WBAN\tCOUNTRY\tSTATE\tLOCATION\tVECTOR\tNAME\tLATITUDE\tLONGITUDE\tOPERATION\tNETWORK\n"
    "1\tUS\tIL\tOld Town\t2 N\tA\t40.2\t-90.2\tClosed\tUSCRN\n"
    "2\tUS\tIL\tNew Town\t9 SW\tB\t40.0\t-90.0\tOperational\tUSCRN\n"
    "3\tUS\tAZ\tFar\t1 E\tC\t33.0\t-111.0\tOperational\tUSCRN\n"
    "UN\tUS\tVA\tTest\t0 N\tD\tUN\tUN\tOperational\tUSCRN\n"
)
PVGIS_BODY = (
    "Latitude (decimal degrees):\t45\r\nLongitude (decimal degrees):\t5\r\nSlope: 0 deg.\r\n"
    "Azimuth: 0 deg.\r\ntime,G(i),T2m\r\n20200601:1010,700,20\r\n20200601:1110,800,21\r\n"
)


def get_default_response(path, query):
    if path == "/stations.tsv":
        return 200, USCRN_STATIONS
    if path == "/seriescalc":
        return 200, PVGIS_BODY
    if path == "/archive":
        return 200, (
            "latitude,longitude,elevation,utc_offset_seconds,timezone\n45.0,5.0,200,0,GMT\n\n"
            f"time,precipitation (mm)\n{query['start_date']}T00:00,1\n{query['end_date']}T23:00,2\n"
        )
    for year in (2021, 2022):
        if path == f"/hourly02/{year}/CRNH0203-{year}-IL_New_Town_9_SW.txt":
            return 200, make_uscrn_row(year, 15) + make_uscrn_row(year, 16)
    return 404, "<h1>Not Found</h1>"


class MockServiceHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        self.server.queries.append(query)
        queued = self.server.queued_responses
        status, body, *headers = queued.pop(0) if queued else get_default_response(url.path, query)
        if status is None:
            self.server.teardown_event.wait(5)
            return
        self.send_response(status)
        for name, value in {"Content-Length": len(body.encode()), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """The mock server, with a Downloader whose log lines and retry delays are recorded.

    Entries of `queued_responses` are (status, body, *header pairs), and are served before the
    defaults. A status of None sends no response.
    """
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download.platformdirs, "user_cache_path", lambda _: tmp_path / "cache")
    with ThreadingHTTPServer(("127.0.0.1", 0), MockServiceHandler) as server:
        server.queries, server.queued_responses, server.log_lines, server.delays = [], [], [], []
        server.teardown_event, server.output = threading.Event(), tmp_path / "out.csv"
        server.url, server.pvgis_body = f"http://127.0.0.1:{server.server_port}", PVGIS_BODY
        server.downloader = Downloader(say=server.log_lines.append, sleep=server.delays.append)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.teardown_event.set()
        server.shutdown()
