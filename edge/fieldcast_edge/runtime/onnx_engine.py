"""Inference for .onnx files, using onnxruntime."""

from types import ModuleType

from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.runtime.manifest import INPUT_NAME, Manifest

_MAX_BATCH_SIZE = 64  # limits memory use when there are many rows
_LOG_SEVERITY_FATAL = 4


class OnnxEngine:
    """A single-threaded onnxruntime session. Implements `InferenceEngine`."""

    def __init__(self, library: ModuleType, content: bytes, manifest: Manifest) -> None:
        options = library.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = _LOG_SEVERITY_FATAL
        # Otherwise the session caches a separate memory plan for every batch size.
        options.enable_mem_pattern = False
        self._session = library.InferenceSession(
            content, options, providers=["CPUExecutionProvider"], enable_fallback=False
        )
        self._batch_size = _MAX_BATCH_SIZE if manifest.batchable else 1

    def run_batch(self, features: Floats, outputs: dict[str, Floats]) -> None:
        """Run `features` in batches, or row by row if the model is not batchable."""
        output_names = list(outputs)
        for start in range(0, len(features), self._batch_size):
            rows = slice(start, start + self._batch_size)
            results = self._session.run(output_names, {INPUT_NAME: features[rows]})
            for name, result in zip(output_names, results, strict=True):
                outputs[name][rows] = result
