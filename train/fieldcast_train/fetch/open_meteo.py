"""Open-Meteo: worldwide reanalysis weather since 1940, and archived forecasts since 2024."""

import csv
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from fieldcast_edge.core.times import format_timestamp
from fieldcast_edge.core.util.atomic_write import write_atomically
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.fetch.download import Downloader
from fieldcast_train.fetch.years import get_max_age_seconds, get_utc_date, resolve_year_range

URL = "https://archive-api.open-meteo.com/v1"
PREVIOUS_RUNS_URL = "https://previous-runs-api.open-meteo.com/v1"
CREDIT = "Weather data by Open-Meteo.com, CC BY 4.0. Its free service is for non-commercial use."

_EARLIEST_YEAR = 1940
_WEATHER_VARIABLES = (
    "temperature_2m",
    "relative_humidity_2m",
    "precipitation",
    "shortwave_radiation",
    "wind_speed_10m",
    "surface_pressure",
)
_SOIL_VARIABLES = ("soil_moisture_0_to_7cm", "soil_temperature_0_to_7cm")

_EARLIEST_FORECAST_YEAR = 2024
# Column of the forecast archive -> Open-Meteo's variable.
_FORECAST_VARIABLES = {
    "irradiance": "shortwave_radiation",
    "rain": "precipitation",
    "rain_probability": "precipitation_probability",
}
_LEAD_DAYS = (1, 2, 3, 4)  # enough for the 72 hours of a moisture forecast
_PUBLICATION_DELAY = timedelta(hours=6)  # from the start of a model run until it is available


def fetch_open_meteo(
    latitude: float,
    longitude: float,
    output: str | Path,
    first: int | None = None,
    last: int | None = None,
    soil: bool = False,
    url: str | None = None,
    downloader: Downloader | None = None,
    api_key: str | None = None,
) -> Path:
    """Download hourly weather to the CSV file `output`, and return its path.

    Each year is one request, which stays well under the service's per-minute limit.

    Args:
        latitude: Degrees north.
        longitude: Degrees east.
        first: The first year. The default is three years before `last`.
        last: The last year, inclusive. The default is the current year.
        soil: Add the modelled moisture and temperature of the top 7 cm.
        url: The base URL of a mirror.
        api_key: A subscription's key. The default `url` is then the commercial service.

    Raises:
        FieldcastError: The years are invalid, or a download failed.
    """
    downloader = downloader or Downloader()
    variables = _WEATHER_VARIABLES + _SOIL_VARIABLES if soil else _WEATHER_VARIABLES
    endpoint = f"{_resolve_url(url, URL, api_key)}/archive"
    years = resolve_year_range(first, last, _EARLIEST_YEAR)
    lines = _download_years(downloader, endpoint, (latitude, longitude), years, variables, api_key)
    write_atomically(Path(output), "".join(f"{line}\n" for line in lines).encode())
    downloader.say(f"Wrote {output}. {CREDIT}")
    return Path(output)


def fetch_open_meteo_forecasts(
    latitude: float,
    longitude: float,
    output: str | Path,
    first: int | None = None,
    last: int | None = None,
    url: str | None = None,
    downloader: Downloader | None = None,
    api_key: str | None = None,
) -> Path:
    """Download past forecasts from the Previous Runs API, in the layout that --weather takes.

    The service has, for each hour, the forecast that was made one to four days earlier. It has none
    of a shorter lead time, so a replay slightly understates what a live feed adds. The arguments
    are as for `fetch_open_meteo`.

    Raises:
        FieldcastError: The years are invalid, a download failed, or the service has no values.
    """
    downloader = downloader or Downloader()
    variables = [
        f"{variable}_previous_day{days}"
        for days in _LEAD_DAYS
        for variable in _FORECAST_VARIABLES.values()
    ]
    endpoint = f"{_resolve_url(url, PREVIOUS_RUNS_URL, api_key)}/forecast"
    years = resolve_year_range(first, last, _EARLIEST_FORECAST_YEAR)
    lines = _download_years(downloader, endpoint, (latitude, longitude), years, variables, api_key)
    if not (rows := sorted(_convert_previous_runs(lines))):
        raise FieldcastError("Open-Meteo has no archived forecasts for this site and these years.")
    table = [("issued", "time", *_FORECAST_VARIABLES), *rows]
    write_atomically(Path(output), "".join(f"{','.join(row)}\n" for row in table).encode())
    downloader.say(f"Wrote {output}. {CREDIT}")
    return Path(output)


def _resolve_url(url: str | None, free_url: str, api_key: str | None) -> str:
    default_url = free_url.replace("https://", "https://customer-") if api_key else free_url
    return (url or default_url).rstrip("/")


def _download_years(
    downloader: Downloader,
    endpoint: str,
    coordinates: tuple[float, float],
    requested_years: range,
    variables: Sequence[str],
    api_key: str | None,
) -> list[str]:
    """Return the CSV lines of all years, with the metadata and the header of the first only."""
    yesterday = get_utc_date() - timedelta(days=1)
    years = [year for year in requested_years if year <= yesterday.year]
    if not years:
        raise FieldcastError("Open-Meteo has no data for this year yet. Pass an earlier --from.")
    lines: list[str] = []
    for number, year in enumerate(years, 1):
        body = downloader.download(
            endpoint,
            {
                "latitude": coordinates[0],
                "longitude": coordinates[1],
                "start_date": date(year, 1, 1),
                "end_date": min(date(year, 12, 31), yesterday),
                "hourly": ",".join(variables),
                "timezone": "GMT",
                "format": "csv",
            },
            label=f"Open-Meteo {year} ({number} of {len(years)})",
            expected_pattern=rb"\ntime,.*\n\d{4}-",
            max_age_seconds=get_max_age_seconds(year),
            api_key=api_key,
        )
        year_lines = body.decode(errors="replace").splitlines()
        lines += [line for line in year_lines if number == 1 or line.startswith(f"{year}-")]
    return lines


def _convert_previous_runs(lines: list[str]) -> Iterator[tuple[str, ...]]:
    """Yield one (issued, time, *values) row for each hour and lead day that has a value."""
    header_index = next(index for index, line in enumerate(lines) if line.startswith("time,"))
    names = [cell.partition(" ")[0] for cell in lines[header_index].split(",")]  # without units
    for row in csv.DictReader(lines[header_index + 1 :], names):
        time = datetime.fromisoformat(row["time"]).replace(tzinfo=UTC)
        for days in _LEAD_DAYS:
            cells = (row.get(f"{name}_previous_day{days}") for name in _FORECAST_VARIABLES.values())
            values = [cell if cell and cell.lower() != "nan" else "" for cell in cells]
            if any(values):
                issued = time - timedelta(days=days) + _PUBLICATION_DELAY
                yield (
                    format_timestamp(issued.timestamp()),
                    format_timestamp(time.timestamp()),
                    *values,
                )
