from pathlib import Path

import pytest

from tests.install.emulation import run_uv


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """The wheel, built from the source distribution so that a file missing from either fails."""
    directory = tmp_path_factory.mktemp("dist")
    run_uv("build", f"--out-dir={directory}", cwd=Path(__file__).parents[2])
    [wheel] = directory.glob("*.whl")
    return wheel
