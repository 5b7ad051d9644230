"""Text formatting shared by the terminal and HTML output. The results are not escaped."""

from datetime import datetime, tzinfo

from fieldcast_edge.core.forecast import Forecast
from fieldcast_edge.core.times import (
    HOURS_PER_DAY,
    SECONDS_PER_DAY,
    SECONDS_PER_HOUR,
    SECONDS_PER_MINUTE,
)
from fieldcast_edge.forecaster.skill_tracker import MIN_SCORED_FORECASTS
from fieldcast_edge.gateway.health import StationHealth, TaskHealth
from fieldcast_edge.monitoring.display_units import METRIC, MISSING_TEXT, DisplayUnit, DisplayUnits
from fieldcast_edge.monitoring.overview import Overview
from fieldcast_edge.services.advice.payload import Advice

MAX_LISTED_PROBLEMS = 12
NO_PROBLEMS_TEXT = "Running, with no problems."

_MAX_LISTED_MODELS = 6
# (seconds per unit, unit name, minimum count at which the unit is used)
_AGE_UNITS = ((SECONDS_PER_DAY, "days", 2), (SECONDS_PER_HOUR, "h", 2), (60, "min", 1))


def format_title(overview: Overview, timezone: tzinfo) -> str:
    """Format the gateway's name and the local time of the overview."""
    local_time = datetime.fromisoformat(overview.issued).astimezone(timezone)
    return f"Gateway {overview.gateway}, {local_time:%a %d %b %Y, %H:%M %Z}"


def format_gateway_summary(overview: Overview) -> list[str]:
    """Format the daemon's uptime, message counts and models. Empty if it has never run."""
    if (health := overview.health) is None:
        return []
    counts = "1 message" if health.messages == 1 else f"{health.messages:,} messages"
    if health.rejected:
        counts += f"; rejected {format_rejections(health.rejected)}"
    if health.dropped_readings:
        counts += f"; {health.dropped_readings:,} readings could not be written to disk"
    start_age = format_age(health.started, overview.issued)
    report_age = format_age(health.issued, overview.issued)
    model_ids = list(health.models.values())[:_MAX_LISTED_MODELS]
    return [
        f"Started {start_age}. Last health report {report_age}: {counts}",
        f"Models: {', '.join(model_ids)}",
    ]


def format_action(advice: Advice | None, units: DisplayUnits = METRIC) -> str:
    """Format a zone's action, with the duration and depth if it is "water"."""
    if advice is None:
        return "no advice yet"
    if advice.action == "water":
        return (
            f"water for {format_duration(advice.seconds)} ({units.depth.format_value(advice.mm)})"
        )
    return advice.action


def classify_zone(advice: Advice | None) -> str:
    """Return the CSS class of a zone. Only a zone that is known to have enough water is "ok"."""
    if advice is None or advice.depletion_mm is None or advice.refill_at_mm is None:
        return "unknown"
    if advice.depletion_mm >= advice.refill_at_mm or advice.hours_to_refill == 0:
        return "dry"
    if advice.action == "unknown":
        return "unknown"
    return "warning" if advice.flags else "ok"


def format_depletion(advice: Advice | None, units: DisplayUnits = METRIC) -> str:
    """Format a zone's depletion and its depletion at the refill point."""
    if advice is None or advice.depletion_mm is None or advice.refill_at_mm is None:
        return "depletion unknown"
    depletion = units.depth.format_number(advice.depletion_mm)
    return f"{depletion} of {units.depth.format_value(advice.refill_at_mm)} used"


def format_forecast_summary(forecast: Forecast, unit: DisplayUnit) -> str:
    """Format the latest moisture value and the band at the end of the horizon."""
    p10, p50, p90 = forecast.bands[:, -1].tolist()
    lower, upper = (p90, p10) if unit.is_tension else (p10, p90)
    latest = unit.format_value(forecast.latest_value).replace(MISSING_TEXT, "no reading")
    band = f"{unit.format_number(p50)} ({unit.format_number(lower)}–{unit.format_number(upper)})"
    days = forecast.bands.shape[1] // HOURS_PER_DAY
    return f"{latest}; {band} in {days} days without irrigation"


def format_duration(seconds: float) -> str:
    """Format a duration in seconds, minutes, hours or days, whichever suits its size."""
    if seconds < SECONDS_PER_MINUTE:
        return f"{seconds:.0f} s"
    if seconds < 3 * SECONDS_PER_HOUR:
        return f"{seconds / SECONDS_PER_MINUTE:.0f} min"
    if seconds < 2 * SECONDS_PER_DAY:
        return f"{seconds / SECONDS_PER_HOUR:.1f} h"
    return f"{seconds / SECONDS_PER_DAY:.0f} days"


def format_local_time(time: float | str, timezone: tzinfo) -> str:
    """Format Unix seconds or an ISO 8601 timestamp in `timezone`, such as "Sat 1 May 18:30"."""
    seconds = datetime.fromisoformat(time).timestamp() if isinstance(time, str) else time
    local_time = datetime.fromtimestamp(seconds, timezone)
    return f"{local_time:%a} {local_time.day} {local_time:%b %H:%M}"


def format_reasons(advice: Advice | None) -> list[str]:
    """Return the advice's reason, followed by the flags that the reason does not contain."""
    if advice is None:
        return []
    flags = [flag for flag in advice.flags if flag.lower() not in advice.reason.lower()]
    return [advice.reason, *flags]


def format_last_received(station: StationHealth) -> str:
    """Format the age of a station's last reading, or "never"."""
    return format_age(station.last_heard, station.issued) if station.last_heard else "never"


def format_rejections(counts: dict[str, int]) -> str:
    """Format rejection counts by cause, the most frequent first."""
    causes = sorted(counts, key=lambda cause: -counts[cause])
    return ", ".join(f"{counts[cause]:,} {cause.replace('_', ' ')}" for cause in causes)


def format_skill(health: TaskHealth) -> str:
    """Format the live loss ratio and band coverage, if enough forecasts have been scored."""
    if (skill := health.skill) is None:
        return "not scored yet"
    if skill.forecasts < MIN_SCORED_FORECASTS:
        return f"{skill.forecasts} of {MIN_SCORED_FORECASTS} forecasts scored"
    return f"loss {skill.ratio:.2f} of persistence's, coverage {skill.coverage:.0%}"


def format_age(timestamp: str, now: str) -> str:
    """Format the age of an ISO 8601 `timestamp`, such as "3 h ago", or else a future time."""
    seconds = (datetime.fromisoformat(now) - datetime.fromisoformat(timestamp)).total_seconds()
    if seconds < -SECONDS_PER_MINUTE:
        return f"at {timestamp}"
    for unit_seconds, unit_name, min_count in _AGE_UNITS:
        if seconds >= unit_seconds * min_count:
            return f"{seconds // unit_seconds:.0f} {unit_name} ago"
    return "just now"
