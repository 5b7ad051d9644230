from typer.testing import CliRunner

from fieldcast_edge import __version__
from fieldcast_train.cli.app import build_app


def test_version_option_prints_package_version():
    result = CliRunner().invoke(build_app(), ["--version"])
    assert (result.exit_code, result.output) == (0, f"fieldcast {__version__}\n")
