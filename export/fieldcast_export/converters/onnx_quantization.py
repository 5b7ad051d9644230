"""Float16 and dynamic int8 quantization of an ONNX graph, using only standard operators."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from fieldcast_edge.core.util.arrays import Floats

_MIN_FLOAT16_ELEMENTS = 64  # smaller constants include epsilons, which underflow in float16
_MIN_INT8_ELEMENTS = 1024  # the same threshold as TFLite's
_ZERO_POINT = 128  # values are unsigned, as signed sums saturate on x86 processors without VNNI


def walk_graphs(graph: GraphProto) -> Iterator[GraphProto]:
    """Yield `graph` and, recursively, the bodies of its loops and branches."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from walk_graphs(attribute.g)


def convert_to_float16(graph: GraphProto) -> None:
    """Store the weights as float16, in place. As in TFLite, the arithmetic stays float32."""
    for subgraph in list(walk_graphs(graph)):
        for tensor in subgraph.initializer:
            weights, name = numpy_helper.to_array(tensor), tensor.name
            if weights.dtype == np.float32 and weights.size >= _MIN_FLOAT16_ELEMENTS:
                tensor.CopyFrom(numpy_helper.from_array(weights.astype(np.float16), f"{name}/16"))
                cast = helper.make_node("Cast", [tensor.name], [name], to=TensorProto.FLOAT)
                subgraph.node.insert(0, cast)


def quantize_by_row(graph: GraphProto) -> None:
    """Apply dynamic int8 quantization in place, with one scale per row of a dense layer's input.

    This matches TFLite. onnxruntime's quantizer uses one scale per batch, which makes a row's
    output depend on the other rows. Convolutions are faster in float32, so only their storage is
    int8.
    """
    initializers = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    nodes: list[NodeProto] = []
    for node in map(copy.deepcopy, graph.node):
        weights = initializers.get(node.input[1]) if node.op_type in ("MatMul", "Conv") else None
        if weights is None or weights.size < _MIN_INT8_ELEMENTS:
            nodes.append(node)
        elif node.op_type == "Conv":
            nodes += _quantize_convolution(graph, node, weights)
        elif weights.ndim == 2:
            nodes += _quantize_matmul(graph, node, weights)
        else:
            nodes.append(node)
    graph.ClearField("node")
    graph.node.extend(nodes)
    used_names = {
        name for subgraph in walk_graphs(graph) for node in subgraph.node for name in node.input
    }
    for tensor in [tensor for tensor in graph.initializer if tensor.name not in used_names]:
        graph.initializer.remove(tensor)


class _NodeBuilder:
    """Collects a sequence of nodes whose tensor names start with `prefix`."""

    def __init__(self, graph: GraphProto, prefix: str) -> None:
        self._graph = graph
        self._prefix = prefix
        self.nodes: list[NodeProto] = []

    def add_node(
        self, op_type: str, *inputs: str | NDArray[Any] | np.generic, **attributes: Any
    ) -> str:
        """Add a node and return its output name. An input is a tensor name or a constant."""
        output_name = f"{self._prefix}/{len(self.nodes)}"
        input_names = []
        for index, value in enumerate(inputs):
            if isinstance(value, str):
                input_names.append(value)
            else:
                input_names.append(f"{output_name}/{index}")
                constant = numpy_helper.from_array(np.asarray(value), input_names[-1])
                self._graph.initializer.append(constant)
        self.nodes.append(helper.make_node(op_type, input_names, [output_name], **attributes))
        return output_name


def _quantize_weights(weights: Floats, axes: tuple[int, ...]) -> tuple[NDArray[np.uint8], Floats]:
    """Return symmetrically quantized `weights` and their scales, which are shared along `axes`."""
    scale = np.maximum(np.abs(weights).max(axes, keepdims=True), 1e-20) / 127
    return (np.round(weights / scale) + _ZERO_POINT).astype(np.uint8), scale.astype(np.float32)


def _quantize_matmul(graph: GraphProto, node: NodeProto, weights: Floats) -> list[NodeProto]:
    """Return the nodes that replace the MatMul `node` with an integer matrix product."""
    builder = _NodeBuilder(graph, node.output[0])
    add_node, zero_point = builder.add_node, np.uint8(_ZERO_POINT)
    quantized_weights, weight_scale = _quantize_weights(weights, (0,))
    row_max = add_node("ReduceMax", add_node("Abs", node.input[0]), axes=[-1])
    row_scale = add_node("Max", row_max, np.float32(1e-20))
    normalized = add_node("Div", node.input[0], row_scale)
    quantized_input = add_node("QuantizeLinear", normalized, np.float32(1 / 127), zero_point)
    product = add_node("MatMulInteger", quantized_input, quantized_weights, zero_point, zero_point)
    rescaled = add_node("Mul", add_node("Cast", product, to=TensorProto.FLOAT), row_scale)
    add_node("Mul", rescaled, weight_scale[0] / np.float32(127))
    builder.nodes[-1].output[0] = node.output[0]
    return builder.nodes


def _quantize_convolution(graph: GraphProto, node: NodeProto, kernel: Floats) -> list[NodeProto]:
    """Return the Conv `node`, preceded by nodes that dequantize its int8 kernel."""
    builder = _NodeBuilder(graph, node.output[0])
    quantized_kernel, scale = _quantize_weights(kernel, tuple(range(1, kernel.ndim)))
    as_float = builder.add_node("Cast", quantized_kernel, to=TensorProto.FLOAT)
    centred = builder.add_node("Sub", as_float, np.float32(_ZERO_POINT))
    node.input[1] = builder.add_node("Mul", centred, scale)
    return [*builder.nodes, node]
