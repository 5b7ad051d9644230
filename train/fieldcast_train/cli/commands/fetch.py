"""`fieldcast fetch uscrn`, `fieldcast fetch pvgis` and `fieldcast fetch open-meteo`."""

import os
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from fieldcast_edge.errors import FieldcastError

_LATITUDE = typer.Option(min=-90, max=90, help="Degrees north.")
_LONGITUDE = typer.Option(min=-180, max=180, help="Degrees east; west is negative.")
OutputFile = Annotated[Path, typer.Option("-o", "--output", help="The file to write.")]
FirstYear = Annotated[int | None, typer.Option("--from", metavar="YEAR", help="The first year.")]
LastYear = Annotated[int | None, typer.Option("--to", metavar="YEAR", help="The last year.")]
BaseUrl = Annotated[str | None, typer.Option(help="The base URL of a mirror or your own server.")]
Refresh = Annotated[bool, typer.Option("--refresh", help="Ignore cached downloads.")]


def run_uscrn_command(
    station: Annotated[str | None, typer.Option(help="A station name, such as Ithaca.")] = None,
    latitude: Annotated[float | None, _LATITUDE] = None,
    longitude: Annotated[float | None, _LONGITUDE] = None,
    first: FirstYear = None,
    last: LastYear = None,
    output: OutputFile = Path("uscrn.txt"),
    url: BaseUrl = None,
    refresh: Refresh = False,
) -> None:
    """Observed soil moisture and weather from a named US station, or the nearest one."""
    site = station or (None if latitude is None or longitude is None else (latitude, longitude))
    if site is None:
        raise FieldcastError("Pass --station, or --latitude and --longitude.")
    from fieldcast_train.fetch import Downloader, fetch_uscrn

    downloader = Downloader(say=typer.echo, refresh=refresh)
    fetch_uscrn(site, output, first=first, last=last, url=url, downloader=downloader)


def run_pvgis_command(
    latitude: Annotated[float, _LATITUDE],
    longitude: Annotated[float, _LONGITUDE],
    first: FirstYear = None,
    last: LastYear = None,
    output: OutputFile = Path("pvgis.csv"),
    url: BaseUrl = None,
    refresh: Refresh = False,
) -> None:
    """Satellite irradiance, with temperature and wind, from 2005 to 2023."""
    from fieldcast_train.fetch import Downloader, fetch_pvgis

    downloader = Downloader(say=typer.echo, refresh=refresh)
    fetch_pvgis(latitude, longitude, output, first=first, last=last, url=url, downloader=downloader)


def run_open_meteo_command(
    latitude: Annotated[float, _LATITUDE],
    longitude: Annotated[float, _LONGITUDE],
    first: FirstYear = None,
    last: LastYear = None,
    soil: Annotated[bool, typer.Option("--soil", help="Add modelled soil moisture.")] = False,
    forecasts: Annotated[
        bool, typer.Option("--forecasts", help="Get past forecasts for --weather, since 2024.")
    ] = False,
    api_key_env: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The environment variable with a subscription's key."),
    ] = None,
    output: OutputFile = Path("open-meteo.csv"),
    url: BaseUrl = None,
    refresh: Refresh = False,
) -> None:
    """Worldwide reanalysis weather since 1940, such as rain for a site without a gauge."""
    if forecasts and soil:
        raise FieldcastError("--forecasts has no soil variables. Remove --soil.")
    api_key = os.environ.get(api_key_env) if api_key_env else None
    if api_key_env and not api_key:
        raise FieldcastError(f"--api-key-env names {api_key_env}, which is not set.")
    from fieldcast_train.fetch import Downloader, fetch_open_meteo, fetch_open_meteo_forecasts

    fetch = fetch_open_meteo_forecasts if forecasts else partial(fetch_open_meteo, soil=soil)
    downloader = Downloader(say=typer.echo, refresh=refresh)
    fetch(latitude, longitude, output, first, last, url=url, downloader=downloader, api_key=api_key)
