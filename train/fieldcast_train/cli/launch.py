"""The `fieldcast` entry point. It must import on every Python that the package installs on."""

import sys
from importlib.util import find_spec


def main() -> None:
    """Run the command, or exit with instructions if this installation cannot train."""
    if sys.version_info[:2] != (3, 14):
        sys.exit(
            f"fieldcast trains and exports on Python 3.14, and this is {sys.version.split()[0]}. "
            "On a gateway, use fieldcast-edge."
        )
    if not (find_spec("tensorflow") and find_spec("typer")):
        sys.exit(
            "fieldcast needs its train extra. In the checkout, run: uv sync --extra train\n"
            "On a gateway, use fieldcast-edge."
        )
    from fieldcast_train.cli import app

    app.main()


if __name__ == "__main__":
    main()
