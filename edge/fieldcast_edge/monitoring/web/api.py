"""The endpoints for programs: /api/status and /metrics."""

from flask import Blueprint, Response
from msgspec import json
from prometheus_client.exposition import generate_latest

from fieldcast_edge.monitoring.overview import collect_overview
from fieldcast_edge.monitoring.prometheus import MetricSnapshot
from fieldcast_edge.monitoring.web.context import get_dashboard

blueprint = Blueprint("api", __name__)


@blueprint.get("/api/status")
def get_status() -> Response:
    """Return the same document as `fieldcast-edge status --json`."""
    dashboard = get_dashboard()
    with dashboard.reader.open_state() as state:
        overview = collect_overview(state, dashboard.get_time())
    return Response(json.encode(overview), mimetype="application/json")


@blueprint.get("/metrics")
def get_metrics() -> Response:
    """Return the metrics in version 0.0.4 of the text format, which every Prometheus reads."""
    dashboard = get_dashboard()
    snapshot = MetricSnapshot(dashboard.reader, dashboard.get_time())
    return Response(
        generate_latest(snapshot), content_type="text/plain; version=0.0.4; charset=utf-8"
    )
