"""fieldcast-edge run"""

import argparse
import contextlib
import gc
import logging
import signal

from fieldcast_edge.cli import options
from fieldcast_edge.daemon import Daemon
from fieldcast_edge.daemon.log_rate_limit import configure_logging

_MAX_INTERVAL_SECONDS = 86_400


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `run` to `parser`."""
    options.add_config_options(parser)
    options.add_broker_option(parser)
    parser.add_argument(
        "--min-interval",
        type=_parse_interval,
        metavar="S",
        help="seconds between a station's forecasts; 0 for no limit (default: 60)",
    )
    parser.add_argument(
        "--runtime",
        choices=("litert", "tflite-runtime", "onnxruntime"),
        help="the inference runtime (default: the first of these that is installed)",
    )


def run(args: argparse.Namespace) -> int:
    """Run the daemon until SIGTERM or SIGINT, and return the exit status."""
    configure_logging(logging.INFO, "%(asctime)s %(levelname)s %(message)s")
    daemon = Daemon(lambda: options.load_config(args), options.get_config_path(args))
    signal.signal(signal.SIGTERM, lambda *_: daemon.stop())
    signal.signal(signal.SIGINT, lambda *_: daemon.stop())
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda *_: daemon.reload())
    gc.freeze()  # startup objects live until exit, so the garbage collector need not scan them
    daemon.run()
    return 0


def _parse_interval(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= (seconds := float(text)) <= _MAX_INTERVAL_SECONDS:
            return seconds
    raise argparse.ArgumentTypeError(
        f"{text!r} is not a number of seconds from 0 to {_MAX_INTERVAL_SECONDS}"
    )
