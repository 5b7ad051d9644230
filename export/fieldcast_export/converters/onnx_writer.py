"""Convert the three parts of a network to ONNX separately, and splice them into one graph."""

import copy
import itertools
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import keras
import onnx
import tf2onnx
from onnx import GraphProto, ModelProto, TensorProto, ValueInfoProto, helper
from onnxruntime import quantization

from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.runtime.manifest import INPUT_NAME, METADATA_KEY, Quantization
from fieldcast_export.converters.onnx_quantization import (
    convert_to_float16,
    quantize_by_row,
    walk_graphs,
)
from fieldcast_export.converters.tracing import compute_core_inputs, trace_model
from fieldcast_export.network import Network

_OPSET = 17
_UINT8 = quantization.QuantType.QUInt8  # signed sums saturate on x86 processors without VNNI
_CALIBRATION_BATCH_SIZE = 32


class OnnxWriter:
    """The FormatWriter for .onnx files."""

    def __init__(self, network: Network, output_names: Sequence[str], calibration: Floats) -> None:
        self._network = network
        self._output_names = output_names
        self._calibration = calibration
        self._before = _convert_model(network.before)
        self._core = _convert_model(network.core)
        self._after = _convert_model(network.after, output_names)

    def build_graph(self, mode: Quantization) -> ModelProto:
        """Build the complete model, with the core quantized in `mode`."""
        before, core, after = map(copy.deepcopy, (self._before, self._core, self._after))
        if mode == "float16":
            convert_to_float16(core.graph)
        elif mode == "int8":
            core = _apply_file_transform(core, self._quantize_statically)
        elif mode == "dynamic":
            if any(node.op_type == "LSTM" for node in core.graph.node):
                core = _apply_file_transform(core, _quantize_lstm)
            quantize_by_row(core.graph)
        return _splice_models(before, core, after, self._output_names)

    def serialize(self, graph: ModelProto, manifest_json: bytes) -> bytes:
        """Return the file content for `graph` with the manifest embedded."""
        helper.set_model_props(graph, {METADATA_KEY: manifest_json.decode()})
        return bytes(graph.SerializeToString())

    def _quantize_statically(self, input_path: Path, output_path: Path) -> None:
        input_names = [tensor.name for tensor in self._core.graph.input]
        core_inputs = compute_core_inputs(self._network, self._calibration)
        quantization.quantize_static(
            input_path,
            output_path,
            _CalibrationReader(dict(zip(input_names, core_inputs, strict=True))),
            op_types_to_quantize=["MatMul", "Gemm", "Conv"],
            per_channel=True,
            activation_type=_UINT8,
            weight_type=_UINT8,
            # Round once, at the next layer's input, and not also before the bias is added.
            extra_options={"OpTypesToExcludeOutputQuantization": ["MatMul"]},
        )


class _CalibrationReader(quantization.CalibrationDataReader):
    """Supplies batches of the core's inputs to onnxruntime's static quantizer."""

    def __init__(self, inputs: dict[str, Floats]) -> None:
        row_count = len(next(iter(inputs.values())))
        self._batches = (
            {name: rows[start : start + _CALIBRATION_BATCH_SIZE] for name, rows in inputs.items()}
            for start in range(0, row_count, _CALIBRATION_BATCH_SIZE)
        )

    def get_next(self) -> dict[str, Floats] | None:
        return next(self._batches, None)


def _quantize_lstm(input_path: Path, output_path: Path) -> None:
    quantization.quantize_dynamic(
        input_path, output_path, ["LSTM"], per_channel=True, weight_type=_UINT8
    )


def _apply_file_transform(model: ModelProto, transform: Callable[[Path, Path], None]) -> ModelProto:
    """Call `transform(input_path, output_path)` on a temporary copy, and load its output."""
    with tempfile.TemporaryDirectory() as directory:
        input_path, output_path = Path(directory, "float.onnx"), Path(directory, "int8.onnx")
        onnx.save(model, input_path)
        transform(input_path, output_path)
        return onnx.load(output_path)


def _convert_model(model: keras.Model, output_names: Sequence[str] = ()) -> ModelProto:
    function, signature = trace_model(model, None, output_names)
    converted: ModelProto = tf2onnx.convert.from_function(function, signature, opset=_OPSET)[0]
    return converted


def _splice_models(
    before: ModelProto, core: ModelProto, after: ModelProto, output_names: Sequence[str]
) -> ModelProto:
    """Return the model `after(features, *core(*before(features)))`. The parts are modified."""
    graph_input = _make_value_info(before.graph.input[0], INPUT_NAME)
    graph = helper.make_graph([], "fieldcast", [graph_input], [])
    reserved_names = {INPUT_NAME, *output_names}
    unique_names = (f"_{index}" for index in itertools.count() if f"_{index}" not in reserved_names)
    core_inputs = _append_graph(graph, before.graph, [INPUT_NAME], unique_names)
    core_outputs = _append_graph(graph, core.graph, core_inputs, unique_names)
    after_outputs = _append_graph(graph, after.graph, [INPUT_NAME, *core_outputs], unique_names)
    for name, internal_name, value_info in zip(
        output_names, after_outputs, after.graph.output, strict=True
    ):
        graph.node.append(helper.make_node("Identity", [internal_name], [name]))
        graph.output.append(_make_value_info(value_info, name))
    domains = {node.domain for subgraph in walk_graphs(graph) for node in subgraph.node}
    return helper.make_model(
        graph,
        producer_name="fieldcast",
        ir_version=core.ir_version,
        opset_imports=[
            helper.make_opsetid(domain, 1 if domain else _OPSET) for domain in sorted(domains)
        ],
    )


def _make_value_info(template: ValueInfoProto, name: str) -> ValueInfoProto:
    """Declare a float32 tensor `name` with the shape of `template` and a dynamic batch size."""
    sizes = [dimension.dim_value or None for dimension in template.type.tensor_type.shape.dim[1:]]
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *sizes])


def _append_graph(
    graph: GraphProto,
    source_graph: GraphProto,
    input_names: Sequence[str],
    unique_names: Iterator[str],
) -> list[str]:
    """Append `source_graph`, renamed and connected to `input_names`. Return its output names."""
    new_names: dict[str, str] = defaultdict(unique_names.__next__)
    new_names[""] = ""  # the name of an optional operator input that is not set
    new_names.update(zip((tensor.name for tensor in source_graph.input), input_names, strict=True))
    for subgraph in walk_graphs(source_graph):
        del subgraph.value_info[:]
        subgraph.doc_string = ""
        for value_info in (*subgraph.input, *subgraph.output):
            value_info.name = new_names[value_info.name]
        for tensor in subgraph.initializer:
            tensor.name = new_names[tensor.name]
        for node in subgraph.node:
            node.name = next(unique_names)
            node.input[:] = [new_names[name] for name in node.input]
            node.output[:] = [new_names[name] for name in node.output]
    graph.node.extend(source_graph.node)
    graph.initializer.extend(source_graph.initializer)
    return [tensor.name for tensor in source_graph.output]
