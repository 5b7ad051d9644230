from dataclasses import replace

import pytest

from fieldcast_edge.errors import FieldcastError
from fieldcast_train.fetch import download, fetch_pvgis


def download_pvgis(server, **downloader_options):
    """Fetch one year from the mock server, and return the text of the output file."""
    downloader = replace(server.downloader, **downloader_options)
    path = fetch_pvgis(45, 5, server.output, 2020, 2020, server.url, downloader)
    return path.read_bytes().decode()


def test_second_download_uses_cache_unless_refreshed(server):
    download_pvgis(server)
    download_pvgis(server)
    assert len(server.queries) == 1
    download_pvgis(server, refresh=True)
    assert len(server.queries) == 2


def test_retry_waits_for_requested_delay(server):
    rate_limit = '{"error": true, "reason": "Minutely API request limit exceeded."}'
    server.queued_responses += [(529, ""), (503, "", ("Retry-After", 30)), (429, rate_limit)]
    assert download_pvgis(server) == server.pvgis_body
    assert server.delays == [2, 30, 61]


def test_timeout_and_truncated_body_are_retried(server):
    body = server.pvgis_body
    server.queued_responses += [(None, ""), (200, body[:-9], ("Content-Length", len(body)))]
    assert download_pvgis(server, timeout=1) == body
    assert len(server.delays) >= 2


@pytest.mark.parametrize(
    ("responses", "message"),
    [
        ([(400, '{"message": "Location over the sea.", "status": 400}')], "over the sea"),
        ([(429, '{"reason": "Daily API request limit exceeded."}')], "Try again later"),
        ([(500, "")] * download.MAX_ATTEMPTS, "HTTP 500"),
        ([(200, "<html>Hotel login</html>")], "Hotel login"),
    ],
)
def test_failure_reports_reason_and_changes_neither_output_nor_cache(server, responses, message):
    server.output.write_text("previous")
    server.queued_responses += responses
    with pytest.raises(FieldcastError, match=message):
        download_pvgis(server)
    assert (len(server.queries), server.output.read_text()) == (len(responses), "previous")
    assert download_pvgis(server) == server.pvgis_body


def test_only_same_origin_redirect_is_followed(server):
    other_origin = f"http://localhost:{server.server_port}/seriescalc"
    server.queued_responses += [(302, "", ("Location", other_origin))]
    with pytest.raises(FieldcastError, match="has moved"):
        download_pvgis(server)
    server.queued_responses += [(302, "", ("Location", "/seriescalc"))]
    assert download_pvgis(server) == server.pvgis_body


def test_oversized_response_is_rejected(server, monkeypatch):
    monkeypatch.setattr(download, "MAX_RESPONSE_BYTES", 10)
    with pytest.raises(FieldcastError, match="fewer years"):
        download_pvgis(server)
