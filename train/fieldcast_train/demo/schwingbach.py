"""The demo dataset: three years of a grassland station in Germany, from the spotpy package."""

from importlib.metadata import distribution
from pathlib import Path

from fieldcast_edge.core.hourly import Hourly
from fieldcast_train.files import read
from fieldcast_train.options import ReadOptions

CREDIT = (
    "Data: Chair of Landscape, Water and Biogeochemical Cycles, Justus-Liebig-University Giessen"
)
HELD_OUT_START = "2016-01-01"  # The starter models were trained on the years before this.

_FILE_NAMES = ("driver_data_site24.csv", "soilmoisture_site24.csv")
_READ_OPTIONS = ReadOptions(latitude=50.5, longitude=8.55, timezone="UTC+1", station="schwingbach")


def load_history() -> Hourly:
    """Read the station's weather and soil moisture for 2014 to 2016."""
    directory = Path(str(distribution("spotpy").locate_file("spotpy/examples/cmf_data")))
    [history] = read([directory / name for name in _FILE_NAMES], _READ_OPTIONS)
    return history
