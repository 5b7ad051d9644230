"""Reading of logger, service and spreadsheet files as hourly histories or as data frames."""

from fieldcast_train.files.inspection import inspect
from fieldcast_train.files.parsing.table import read_table
from fieldcast_train.files.paths import expand_paths
from fieldcast_train.files.reading import read
from fieldcast_train.options import ReadOptions

__all__ = ["ReadOptions", "expand_paths", "inspect", "read", "read_table"]
