import pytest

from tests.train.files.synthetic import FileReader


@pytest.fixture
def reader(tmp_path):
    return FileReader(tmp_path)
