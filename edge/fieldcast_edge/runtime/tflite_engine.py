"""Inference for .tflite files, using LiteRT or tflite-runtime, which have the same API."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.runtime.manifest import INPUT_NAME, Manifest

_STARTUP_LOG_LINE = b"XNNPACK delegate for CPU"
_FIRST_LOAD = threading.Lock()  # a once-only flag: acquired by the first load, never released


class TfliteEngine:
    """A single-threaded TFLite interpreter. Implements `InferenceEngine`."""

    def __init__(self, library: ModuleType, content: bytes, manifest: Manifest) -> None:
        self._interpreter = library.Interpreter(model_content=content, num_threads=1)
        runner = self._interpreter.get_signature_runner()
        input_details, output_details = runner.get_input_details(), runner.get_output_details()
        del runner  # the interpreter raises an error while a signature runner references it
        self._input_index = input_details[INPUT_NAME]["index"]
        self._output_indices = {
            output.name: output_details[output.name]["index"] for output in manifest.outputs
        }
        with _suppress_startup_log_line():
            self._interpreter.allocate_tensors()

    def run_batch(self, features: Floats, outputs: dict[str, Floats]) -> None:
        """Run `features` row by row."""
        interpreter = self._interpreter
        destinations = [(outputs[name], index) for name, index in self._output_indices.items()]
        for row in range(len(features)):
            interpreter.set_tensor(self._input_index, features[row : row + 1])
            interpreter.invoke()
            for output, tensor_index in destinations:
                output[row] = interpreter.get_tensor(tensor_index)[0]


@contextmanager
def _suppress_startup_log_line() -> Iterator[None]:
    """Filter out the line that the library's C++ code writes to stderr once per process.

    The library has no option to disable it. All other output on stderr, including that of other
    threads, is forwarded when the block ends.
    """
    if sys.stderr is None or not _FIRST_LOAD.acquire(blocking=False):
        yield
        return
    stderr_fd = os.dup(2)
    read_fd, write_fd = os.pipe()
    os.dup2(write_fd, 2)
    os.close(write_fd)
    try:
        yield
    finally:
        os.dup2(stderr_fd, 2)
        with os.fdopen(read_fd, "rb") as captured, os.fdopen(stderr_fd, "wb") as stderr:
            stderr.writelines(line for line in captured if _STARTUP_LOG_LINE not in line)
