"""Model loading and inference. Only this package imports LiteRT, tflite-runtime or onnxruntime."""

from fieldcast_edge.runtime.loading import (
    MAX_MODEL_BYTES,
    get_available_suffixes,
    load,
    load_from_bytes,
)
from fieldcast_edge.runtime.model import Model

__all__ = ["MAX_MODEL_BYTES", "Model", "get_available_suffixes", "load", "load_from_bytes"]
