"""Convert the three parts of a network to TFLite separately, and splice them into one graph."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.runtime.manifest import Quantization
from fieldcast_export.converters import tflite_splice
from fieldcast_export.converters.tracing import compute_core_inputs, trace_model
from fieldcast_export.network import Network


class TfliteWriter:
    """The FormatWriter for .tflite files.

    The batch size is 1, because recurrent layers convert to built-in operators only with a fixed
    batch size.
    """

    def __init__(self, network: Network, output_names: Sequence[str], calibration: Floats) -> None:
        self._network = network
        self._output_names = output_names
        self._calibration = calibration
        self._before = _create_converter(_freeze_model(network.before)).convert()
        self._frozen_core = _freeze_model(network.core)
        self._after = _create_converter(_freeze_model(network.after, output_names)).convert()

    def build_graph(self, mode: Quantization) -> Any:
        """Build the unpacked model. Raise FieldcastError for int8 with a recurrent layer."""
        converter = _create_converter(self._frozen_core)
        if mode != "float32":
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
        if mode == "float16":
            converter.target_spec.supported_types = [tf.float16]
        if mode == "dynamic":
            # Per-channel weights need a FULLY_CONNECTED version that tflite-runtime 2.14 lacks.
            converter._experimental_disable_per_channel_quantization_for_dense_layers = True
        if mode == "int8":
            if _is_recurrent(self._network.core):
                raise FieldcastError(
                    "TensorFlow's converter crashes on --quantize int8 for an LSTM or GRU. "
                    "Use --quantize dynamic, which also stores the weights as int8."
                )
            core_inputs = compute_core_inputs(self._network, self._calibration)
            converter.representative_dataset = lambda: (
                [values[None] for values in row] for row in zip(*core_inputs, strict=True)
            )
        return tflite_splice.splice_models(
            self._before, converter.convert(), self._after, self._output_names
        )

    def serialize(self, graph: Any, manifest_json: bytes) -> bytes:
        """Return the file content for `graph` with the manifest embedded."""
        return tflite_splice.serialize_model(graph, manifest_json)


def _freeze_model(model: keras.Model, output_names: Sequence[str] = ()) -> Any:
    """Inline the weights. The converter omits Keras 3 variables, and the file then returns NaN."""
    function, _ = trace_model(model, 1, output_names)
    return convert_variables_to_constants_v2(
        function.get_concrete_function(), lower_control_flow=False, aggressive_inlining=True
    )


def _create_converter(frozen_function: Any) -> Any:
    converter = tf.lite.TFLiteConverter.from_concrete_functions([frozen_function])
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    return converter


def _is_recurrent(layer: keras.Layer) -> bool:
    return isinstance(layer, keras.layers.RNN | keras.layers.Bidirectional) or any(
        _is_recurrent(sublayer) for sublayer in getattr(layer, "layers", ())
    )
