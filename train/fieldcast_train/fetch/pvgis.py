"""The European Commission's PVGIS: satellite irradiance, with temperature and wind."""

from pathlib import Path

from fieldcast_edge.core.util.atomic_write import write_atomically
from fieldcast_train.fetch.download import Downloader
from fieldcast_train.fetch.years import DEFAULT_MAX_AGE_SECONDS, resolve_year_range

URL = "https://re.jrc.ec.europa.eu/api/v5_3"
CREDIT = "PVGIS (c) European Union."

_EARLIEST_YEAR = 2005
_LATEST_YEAR = 2023  # of version 5.3; another --url may have more


def fetch_pvgis(
    latitude: float,
    longitude: float,
    output: str | Path,
    first: int | None = None,
    last: int | None = None,
    url: str | None = None,
    downloader: Downloader | None = None,
) -> Path:
    """Download hourly horizontal irradiance to the CSV file `output`, and return its path.

    Args:
        latitude: Degrees north.
        longitude: Degrees east.
        first: The first year. The default is the first that PVGIS has.
        last: The last year, inclusive. The default is the last that PVGIS has.
        url: The base URL of a mirror.

    Raises:
        FieldcastError: The years are invalid, or the download failed.
    """
    downloader = downloader or Downloader()
    # For validation only: PVGIS has its own defaults.
    resolve_year_range(first, last, _EARLIEST_YEAR, None if url else _LATEST_YEAR)
    query: dict[str, object] = {
        "lat": latitude,
        "lon": longitude,
        "angle": 0,
        "outputformat": "csv",
    }
    query |= {key: year for key, year in (("startyear", first), ("endyear", last)) if year}
    body = downloader.download(
        f"{(url or URL).rstrip('/')}/seriescalc",
        query,
        label="PVGIS",
        expected_pattern=rb"\ntime,.*\s+\d{8}:",
        max_age_seconds=DEFAULT_MAX_AGE_SECONDS,
    )
    write_atomically(Path(output), body)
    downloader.say(f"Wrote {output}. {CREDIT}")
    return Path(output)
