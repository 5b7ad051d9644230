"""Entry point of `python -m fieldcast_edge`."""

import sys

from fieldcast_edge.cli.main import main

sys.exit(main())
