"""Splice three TFLite flatbuffers into one graph, and serialize it with the manifest."""

import copy
from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from fieldcast_edge.runtime.manifest import INPUT_NAME, METADATA_KEY

_OMITTED_TENSOR = -1  # the tensor index of an optional operator input that is not set
_VERSION_KEY = b"min_runtime_version"


def splice_models(before: bytes, core: bytes, after: bytes, output_names: Sequence[str]) -> Any:
    """Return a `schema.ModelT` that computes `after(features, *core(*before(features)))`.

    Raises:
        ValueError: `before` or `after` contains control flow.
    """
    parts = [schema.ModelT.InitFromPackedBuf(content, 0) for content in (before, core, after)]
    before_model, core_model, after_model = parts
    if len(before_model.subgraphs) > 1 or len(after_model.subgraphs) > 1:
        raise ValueError("only the core of a network may contain loops and branches")
    before_graph = before_model.subgraphs[0]
    features = schema.TensorT(shape=before_graph.tensors[before_graph.inputs[0]].shape)
    graph = schema.SubGraphT(tensors=[features], inputs=[0], operators=[], name="main")
    min_version = max(
        map(_get_min_runtime_version, parts), key=lambda version: [*map(int, version.split(b"."))]
    )

    # The core is the base model, so that the subgraph indices of its loop bodies stay valid.
    model = copy.copy(core_model)
    model.subgraphs = [graph, *model.subgraphs[1:]]
    model.buffers, model.operatorCodes = list(model.buffers), list(model.operatorCodes)
    core_inputs = _append_graph(graph, _import_graph(model, before_model), [0])
    core_outputs = _append_graph(graph, core_model.subgraphs[0], core_inputs)
    graph.outputs = _append_graph(graph, _import_graph(model, after_model), [0, *core_outputs])

    for subgraph in model.subgraphs:
        for index, tensor in enumerate(subgraph.tensors):
            tensor.name = str(index)  # the converter's names can take more space than the weights
    features.name = INPUT_NAME
    output_indices = dict(zip(output_names, graph.outputs, strict=True))
    for name, index in output_indices.items():
        graph.tensors[index].name = name
    model.signatureDefs = [
        schema.SignatureDefT(
            inputs=[schema.TensorMapT(INPUT_NAME, 0)],
            outputs=[schema.TensorMapT(name, index) for name, index in output_indices.items()],
            signatureKey="serving_default",
        )
    ]
    model.metadata = []
    _add_metadata(model, _VERSION_KEY, min_version)
    return model


def serialize_model(model: Any, manifest_json: bytes) -> bytes:
    """Return `model` as a .tflite file with the manifest embedded. `model` is not modified."""
    model = copy.copy(model)
    model.buffers, model.metadata = list(model.buffers), list(model.metadata)
    _add_metadata(model, METADATA_KEY.encode(), manifest_json)
    model.buffers = [_AlignedBuffer(data=buffer.data) for buffer in model.buffers]
    builder = flatbuffers.Builder(0)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


class _AlignedBuffer(schema.BufferT):
    """A buffer with the 16-byte alignment that kernels need to read weights in place."""

    def Pack(self, builder: Any) -> Any:
        if self.data is not None:
            builder.Prep(16, len(self.data))
        return super().Pack(builder)


def _import_graph(model: Any, source_model: Any) -> Any:
    """Move the buffers and operator codes of `source_model` into `model`, and return its graph."""
    graph = source_model.subgraphs[0]
    for tensor in graph.tensors:
        if (buffer := source_model.buffers[tensor.buffer]).data is None:
            tensor.buffer = 0
        else:
            tensor.buffer = len(model.buffers)
            model.buffers.append(buffer)
    for operator in graph.operators or ():
        operator.opcodeIndex += len(model.operatorCodes)
    model.operatorCodes += source_model.operatorCodes or []
    return graph


def _append_graph(graph: Any, source_graph: Any, input_indices: Sequence[int]) -> list[int]:
    """Append `source_graph`, connected to `input_indices`, and return its output indices."""
    new_indices = dict(zip(source_graph.inputs, input_indices, strict=True))
    new_indices[_OMITTED_TENSOR] = _OMITTED_TENSOR
    for index, tensor in enumerate(source_graph.tensors):
        if index not in new_indices:
            new_indices[index] = len(graph.tensors)
            graph.tensors.append(tensor)
    for operator in source_graph.operators or ():
        for attribute in ("inputs", "outputs", "intermediates"):
            if (indices := getattr(operator, attribute)) is not None:
                setattr(operator, attribute, [new_indices[index] for index in indices])
        graph.operators.append(operator)
    return [new_indices[index] for index in source_graph.outputs]


def _get_min_runtime_version(model: Any) -> bytes:
    entry = next(entry for entry in model.metadata if entry.name == _VERSION_KEY)
    return bytes(model.buffers[entry.buffer].data).rstrip(b"\0") or b"0"


def _add_metadata(model: Any, name: bytes, content: bytes) -> None:
    model.metadata.append(schema.MetadataT(name=name, buffer=len(model.buffers)))
    model.buffers.append(schema.BufferT(data=np.frombuffer(content, np.uint8)))
