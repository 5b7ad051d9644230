import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def release_directory():
    """Files that release 0.1.0 wrote from synthetic data. Never regenerate them."""
    return Path(__file__).with_name("0.1.0")


@pytest.fixture
def config_path(release_directory, tmp_path):
    """The gateway.toml of a writable copy of the released gateway."""
    return shutil.copytree(release_directory / "gateway", tmp_path / "gateway") / "gateway.toml"
