"""The dashboard's POST handlers. Zone actions go to the daemon as spooled requests."""

import re
from math import nan
from pathlib import Path

from flask import Blueprint, abort, flash, redirect, request, url_for
from werkzeug.wrappers import Response

from fieldcast_edge.config.zones import ZoneConfig
from fieldcast_edge.core.quantities import QUANTITY_SPECS, Quantity
from fieldcast_edge.core.times import SECONDS_PER_DAY, SECONDS_PER_HOUR, SECONDS_PER_MINUTE
from fieldcast_edge.monitoring import display_units
from fieldcast_edge.monitoring.formatting import format_local_time
from fieldcast_edge.monitoring.web.context import (
    UNITS_COOKIE,
    get_dashboard,
    get_timezone,
    get_units,
)
from fieldcast_edge.services.advice.requests import (
    ZONE_REQUEST,
    PauseRequest,
    ResumeRequest,
    WateredRequest,
    ZoneRequest,
)
from fieldcast_edge.storage.request_spool import submit_request

blueprint = Blueprint("actions", __name__)

_TIMEOUT_SECONDS = 5.0
_MAX_PAUSE_HOURS = 366 * 24
_LOCAL_PATH_PATTERN = re.compile(r"/(?!/)[^\\\x00-\x20]*")


def redirect_locally(path: str) -> Response:
    """Redirect to `path`, or to the overview if `path` could lead to another site."""
    is_local = _LOCAL_PATH_PATTERN.fullmatch(path)
    return redirect(path if is_local else url_for("pages.show_overview"), 303)


def get_zone_or_404(name: str) -> ZoneConfig:
    """Return a zone's configuration, or abort the request."""
    zone = get_dashboard().reader.get_config().zones.get(name)
    if zone is None:
        abort(404, f"There is no zone {name!r} in gateway.toml.")
    return zone


def list_amount_units(zone: ZoneConfig) -> dict[str, float]:
    """Return the valve seconds per unit, for each unit in which manual irrigation can be given."""
    if not zone.mm_per_hour:
        return {}
    seconds_per_unit = {"minutes": float(SECONDS_PER_MINUTE)}
    litres_per_second = zone.seconds_to_litres(1)
    for units in display_units.UNITS_BY_SYSTEM.values():
        seconds_per_unit[units.depth.symbol] = zone.mm_to_seconds(units.depth.factor)
        if litres_per_second:
            seconds_per_unit[units.volume.symbol] = units.volume.factor / litres_per_second
    return seconds_per_unit


@blueprint.post("/zones/<name>/pause")
def pause_zone(name: str) -> Response:
    """Pause a zone for the form's `hours`, or indefinitely if that is empty."""
    get_zone_or_404(name)
    if not request.form.get("hours"):
        return _submit_zone_request(
            PauseRequest(zone=name), f"{name} is paused until you resume it."
        )
    hours = request.form.get("hours", nan, float)
    if not 0 < hours <= _MAX_PAUSE_HOURS:
        abort(400, "A pause must end within the coming year.")
    until = get_dashboard().get_time() + hours * SECONDS_PER_HOUR
    confirmation = f"{name} is paused until {format_local_time(until, get_timezone())}."
    return _submit_zone_request(PauseRequest(zone=name, until=until), confirmation)


@blueprint.post("/zones/<name>/resume")
def resume_zone(name: str) -> Response:
    """End a zone's pause, and clear the faults that wait for a technician."""
    if get_zone_or_404(name).paused:
        abort(400, f"{name} has paused = true in gateway.toml. Remove that line to resume it.")
    return _submit_zone_request(ResumeRequest(zone=name), f"{name} is resumed.")


@blueprint.post("/zones/<name>/watered")
def record_irrigation(name: str) -> Response:
    """Record manual irrigation that has just ended, given as the form's `amount` and `unit`."""
    zone, depth_unit = get_zone_or_404(name), get_units().depth
    seconds_per_unit = list_amount_units(zone).get(request.form.get("unit", ""), nan)
    seconds = request.form.get("amount", nan, float) * seconds_per_unit
    depth_mm, max_mm = zone.seconds_to_mm(seconds), QUANTITY_SPECS[Quantity.IRRIGATION].maximum
    if not 0 < depth_mm <= max_mm:
        limit = depth_unit.format_value(max_mm)
        flash(f"Nothing was recorded. The amount must be above 0, and at most {limit}.", "error")
        return redirect(url_for("pages.show_zone", name=name), 303)
    watered = WateredRequest(zone=name, time=get_dashboard().get_time(), seconds=seconds)
    return _submit_zone_request(watered, f"Recorded {depth_unit.format_value(depth_mm)} on {name}.")


@blueprint.post("/units")
def choose_units() -> Response:
    """Store the form's unit `system` in this browser."""
    response = redirect_locally(request.form.get("next", ""))
    if (system := request.form.get("system", "")) in display_units.UNITS_BY_SYSTEM:
        response.set_cookie(UNITS_COOKIE, system, max_age=400 * SECONDS_PER_DAY, samesite="Lax")
    return response


def _submit_zone_request(zone_request: ZoneRequest, confirmation: str) -> Response:
    state_directory = Path(get_dashboard().reader.get_config().gateway.state)
    try:
        if submit_request(state_directory, ZONE_REQUEST, zone_request, _TIMEOUT_SECONDS):
            flash(confirmation, "ok")
        else:
            flash("The daemon did not respond. The request is saved until it does.", "warning")
    except OSError as error:
        flash(
            f"Nothing was changed: the state directory is not writable ({error.strerror}).", "error"
        )
    return redirect(url_for("pages.show_zone", name=zone_request.zone), 303)
