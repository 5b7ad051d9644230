"""A loopback HTTP server that mocks a web service, such as Open-Meteo or OpenSprinkler."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit


@contextmanager
def serve_http(handle_query):
    """Yield a server with `url`, and `requests`: the (path, query) of each GET so far.

    Args:
        handle_query: Takes the query as a dict, and returns (status, body).
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            query = dict(parse_qsl(url.query))
            server.requests.append((url.path, query))
            status, body = handle_query(query)
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.requests = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
