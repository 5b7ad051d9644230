"""NOAA's US Climate Reference Network: observed soil moisture and weather, one file per year."""

import csv
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from operator import itemgetter
from pathlib import Path
from urllib.parse import quote

from fieldcast_edge.core.util.atomic_write import write_atomically
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.fetch.download import Downloader, NotFoundError
from fieldcast_train.fetch.years import (
    DEFAULT_MAX_AGE_SECONDS,
    get_max_age_seconds,
    resolve_year_range,
)
from fieldcast_train.files.assembly.stations import compute_distance_km

URL = "https://www.ncei.noaa.gov/pub/data/uscrn/products"
CREDIT = "NOAA US Climate Reference Network, public domain."

_EARLIEST_YEAR = 2000
_MAX_DISTANCE_KM = 500
_MAX_CANDIDATE_STATIONS = 5  # each costs a download of every year
_SOIL_MOISTURE_FIELDS = slice(28, 33)


@dataclass(frozen=True)
class _UscrnStation:
    name: str
    coordinates: tuple[float, float]
    is_operational: bool


def fetch_uscrn(
    site: str | tuple[float, float],
    output: str | Path,
    first: int | None = None,
    last: int | None = None,
    url: str | None = None,
    downloader: Downloader | None = None,
) -> Path:
    """Download one station's hourly records to the file `output`, and return its path.

    Args:
        site: A station name or a part of one, such as "Ithaca"; or (latitude, longitude) in degrees
            north and east, for the nearest operational station that has soil moisture.
        first: The first year. The default is three years before `last`.
        last: The last year, inclusive. The default is the current year.
        url: The base URL of a mirror.

    Raises:
        FieldcastError: `site` identifies no single station, the station has no data in those
            years, or a download failed.
    """
    downloader, base_url = downloader or Downloader(), (url or URL).rstrip("/")
    years = resolve_year_range(first, last, _EARLIEST_YEAR)
    stations = _parse_station_list(
        downloader.download(
            f"{base_url}/stations.tsv",
            label="USCRN stations",
            expected_pattern=rb"\tLATITUDE\t",
            max_age_seconds=DEFAULT_MAX_AGE_SECONDS,
        )
    )
    download_rows = partial(_download_rows, years=years, base_url=base_url, downloader=downloader)
    if isinstance(site, str):
        station = _find_station_by_name(stations, site)
        lines = download_rows(station)
    else:
        nearby_stations = _find_nearby_stations(stations, site)
        station, lines = _download_nearest_with_probes(nearby_stations, download_rows, downloader)
    if not lines:
        raise FieldcastError(
            f"{station.name} has no data from {years[0]} to {years[-1]}. Change --from and --to."
        )
    if not _has_soil_moisture(lines):
        others = [other for other in stations if other.is_operational and other != station]
        others.sort(key=lambda other: compute_distance_km(station.coordinates, other.coordinates))
        hint = f" The nearest others are {', '.join(o.name for o in others[:3])}." if others else ""
        downloader.say(
            f"Warning: {station.name} has weather but no soil moisture in these years.{hint}"
        )
    write_atomically(Path(output), b"\n".join(lines) + b"\n")
    downloader.say(f"Wrote {output}. {CREDIT}")
    return Path(output)


def _download_rows(
    station: _UscrnStation, years: Sequence[int], base_url: str, downloader: Downloader
) -> list[bytes]:
    lines = []
    for number, year in enumerate(years, 1):
        label = f"{station.name} {year} ({number} of {len(years)})"
        try:
            lines += downloader.download(
                f"{base_url}/hourly02/{year}/CRNH0203-{year}-{quote(station.name, safe='')}.txt",
                label=label,
                expected_pattern=rb"\A\d{5} \d{8} ",
                max_age_seconds=get_max_age_seconds(year),
            ).splitlines()
        except NotFoundError:
            downloader.say(f"{label}: the station has no file for this year")
    return lines


def _download_nearest_with_probes(
    distances_km: dict[_UscrnStation, float],
    download_rows: Callable[[_UscrnStation], list[bytes]],
    downloader: Downloader,
) -> tuple[_UscrnStation, list[bytes]]:
    """Return the first station that has soil moisture, or else any data, with its rows.

    NOAA's station list does not say which stations have probes, so the data must be downloaded.
    """
    results: list[tuple[_UscrnStation, list[bytes]]] = []
    for station, distance_km in distances_km.items():
        description = "next nearest" if results else "nearest"
        downloader.say(f"The {description} station is {station.name}, {distance_km:.0f} km away")
        lines = download_rows(station)
        if _has_soil_moisture(lines):
            if results:
                downloader.say(
                    f"Using {station.name}, the nearest station with soil moisture. For the "
                    f"weather of a nearer one, pass --station {results[0][0].name}."
                )
            return station, lines
        downloader.say(f"{station.name} has no soil moisture in these years")
        results.append((station, lines))
    return next((result for result in results if result[1]), results[0])


def _to_file_name(name: str) -> str:
    """Spell a station's name as NOAA's file names do, in ASCII: Utqiaġvik is Utqiagvik."""
    return unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().replace(" ", "_")


def _has_soil_moisture(lines: list[bytes]) -> bool:
    """Return whether any row has a valid value. A missing one is -99.000."""
    return any(
        not field.startswith(b"-")
        for line in lines
        for field in line.split()[_SOIL_MOISTURE_FIELDS]
    )


def _parse_station_list(body: bytes) -> list[_UscrnStation]:
    stations = []
    for row in csv.DictReader(body.decode(errors="replace").splitlines(), delimiter="\t"):
        try:
            name = _to_file_name(f"{row['STATE']} {row['LOCATION']} {row['VECTOR']}")
            coordinates = float(row["LATITUDE"]), float(row["LONGITUDE"])
        except KeyError, TypeError, ValueError:
            continue  # Test sites have no coordinates.
        is_operational = (row.get("NETWORK"), row.get("OPERATION")) == ("USCRN", "Operational")
        stations.append(_UscrnStation(name, coordinates, is_operational))
    return stations


def _find_station_by_name(stations: list[_UscrnStation], name: str) -> _UscrnStation:
    query = _to_file_name(name).lower()
    stations_by_key = {station.name.lower(): station for station in stations}
    if query in stations_by_key:
        return stations_by_key[query]
    matches = [key for key in stations_by_key if query in key]
    if len(matches) == 1:
        return stations_by_key[matches[0]]
    suggestions = matches[:10] or get_close_matches(query, stations_by_key, 3, 0.4)
    suggested_names = ", ".join(stations_by_key[key].name for key in suggestions)
    raise FieldcastError(
        f'--station "{name}" matches {len(matches) or "no"} USCRN stations. '
        f"Try {suggested_names or '--latitude and --longitude'}."
    )


def _find_nearby_stations(
    stations: list[_UscrnStation], coordinates: tuple[float, float]
) -> dict[_UscrnStation, float]:
    """Return the nearest operational stations and their distances in km, nearest first."""
    distances_km = {
        station: distance_km
        for station in stations
        if station.is_operational
        and (distance_km := compute_distance_km(coordinates, station.coordinates))
        <= _MAX_DISTANCE_KM
    }
    if not distances_km:
        latitude, longitude = coordinates
        raise FieldcastError(
            f"No USCRN station is within {_MAX_DISTANCE_KM} km of {latitude:g}, {longitude:g}. "
            "Longitudes in the US are negative. `fieldcast fetch open-meteo` covers the world."
        )
    return dict(sorted(distances_km.items(), key=itemgetter(1))[:_MAX_CANDIDATE_STATIONS])
