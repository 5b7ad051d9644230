"""What all request handlers share: the server's collaborators, and page rendering."""

import time
from collections.abc import Callable
from datetime import tzinfo
from typing import Any

from flask import current_app, get_flashed_messages, request, session, url_for
from msgspec import Struct

from fieldcast_edge.core.times import load_timezone
from fieldcast_edge.monitoring.display_units import METRIC, UNITS_BY_SYSTEM, DisplayUnits
from fieldcast_edge.monitoring.state_reader import StateReader
from fieldcast_edge.monitoring.templating import render_template
from fieldcast_edge.monitoring.web.access import get_csrf_token

UNITS_COOKIE = "fieldcast_units"


class Dashboard(Struct, frozen=True, kw_only=True):
    """The settings and collaborators of one server.

    Attributes:
        password: None disables the login.
        allowed_hosts: Host names to accept in addition to the machine's own.
        default_units: Used until a browser chooses its own.
        list_alert_errors: Returns the reasons why alerts are not being delivered.
        get_time: Returns the current Unix time.
    """

    reader: StateReader
    password: str | None = None
    allowed_hosts: tuple[str, ...] = ()
    default_units: DisplayUnits = METRIC
    list_alert_errors: Callable[[], list[str]] = list
    get_time: Callable[[], float] = time.time


def get_dashboard() -> Dashboard:
    """Return the settings of the application that is handling the request."""
    dashboard: Dashboard = current_app.extensions["fieldcast"]
    return dashboard


def get_units() -> DisplayUnits:
    """Return the units that the browser has chosen, or the server's default."""
    system = request.cookies.get(UNITS_COOKIE, "")
    return UNITS_BY_SYSTEM.get(system, get_dashboard().default_units)


def get_timezone() -> tzinfo:
    """Return the site's time zone."""
    return load_timezone(get_dashboard().reader.get_config().site.timezone, "site.timezone")


def render_page(template: str, **context: Any) -> str:
    """Render a template that extends base.html."""
    dashboard = get_dashboard()
    return render_template(
        template,
        get_timezone(),
        get_units(),
        gateway_name=dashboard.reader.get_config().gateway.name,
        now=dashboard.get_time(),
        url_for=url_for,
        current_path=request.full_path.removesuffix("?"),
        csrf_token=get_csrf_token(),
        messages=get_flashed_messages(with_categories=True),
        can_log_out=session.get("is_authenticated", False),
        **context,
    )
