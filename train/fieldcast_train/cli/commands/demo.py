"""`fieldcast demo`."""

from pathlib import Path
from typing import Annotated

import typer


def run_command(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", description="The output directory.")
    ] = Path("demo-output"),
    serve: Annotated[
        bool, typer.Option("--serve", description="Finish with the dashboard of a simulated farm.")
    ] = False,
) -> None:
    """Train on a real station, export, and forecast over MQTT on this machine."""
    from fieldcast_train.demo.runner import run_demo

    if not serve:
        run_demo(output)
        return
    from fieldcast_train.demo import dashboard

    dashboard.check_dependencies()
    run_demo(output)
    dashboard.serve_farm(output / "farm")
