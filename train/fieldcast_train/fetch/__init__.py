"""Download public history for a site. Each function writes one file that `files.read` accepts."""

from fieldcast_train.fetch.download import Downloader
from fieldcast_train.fetch.open_meteo import fetch_open_meteo, fetch_open_meteo_forecasts
from fieldcast_train.fetch.pvgis import fetch_pvgis
from fieldcast_train.fetch.uscrn import fetch_uscrn

__all__ = [
    "Downloader",
    "fetch_open_meteo",
    "fetch_open_meteo_forecasts",
    "fetch_pvgis",
    "fetch_uscrn",
]
