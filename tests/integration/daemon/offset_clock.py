"""Runs fieldcast-edge with no time source, and a clock offset by the seconds in ./offset."""

import sys
import time
from pathlib import Path

system_time = time.time
time.time = lambda: system_time() + float(Path("offset").read_text())

if __name__ == "__main__":
    # Imported after the patch, so that no module binds the original time.time.
    from fieldcast_edge.cli.main import main
    from fieldcast_edge.core.util import clock_monitor

    clock_monitor.get_time_source = lambda: None
    sys.exit(main(sys.argv[3:]))  # the arguments after "-m fieldcast_edge"
