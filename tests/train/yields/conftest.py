import pytest

from fieldcast_train.yields.data.panel import read_training_panel
from fieldcast_train.yields.data.sources import ColumnHints


@pytest.fixture
def build_panel(tmp_path):
    """A function that writes DataFrames as CSV files, and reads them back as a training panel."""

    def write_and_read(*frames, columns=None):
        paths = [tmp_path / f"table-{index}.csv" for index in range(len(frames))]
        for frame, path in zip(frames, paths, strict=True):
            frame.to_csv(path, index=False)
        return read_training_panel(paths, ColumnHints(columns or {}), None, (), ())[0]

    return write_and_read
