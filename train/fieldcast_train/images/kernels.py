"""Enable TensorFlow's oneDNN kernels, which train convolutions about twice as fast on a CPU."""

import os
import sys
from importlib import import_module
from pathlib import Path


def start_tensorflow() -> None:
    """Import TensorFlow with oneDNN enabled. This has no effect if it is already imported.

    Other commands disable oneDNN because no setting suppresses its startup banner. Here, stderr
    is redirected during the import instead.
    """
    if "tensorflow" in sys.modules:
        return
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"
    original_stderr = os.dup(2)
    try:
        with Path(os.devnull).open("w") as null_device:
            os.dup2(null_device.fileno(), 2)
            import_module("tensorflow")
    finally:
        os.dup2(original_stderr, 2)
        os.close(original_stderr)
