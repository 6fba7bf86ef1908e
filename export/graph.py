"""PyTorch to ONNX."""

import logging
import warnings
from typing import Any

import onnx
import torch

from desnow.export.fixed import FixedGraph
from desnow.model.descriptor import Descriptor
from desnow.model.networks import Network


def to_onnx(network: Network, descriptor: Descriptor) -> onnx.ModelProto:
    """A float32 graph for any batch and size. Each input `state_X` is fed from the last frame's `next_state_X`."""
    grid = descriptor.size_multiple
    count, height, width = 2, 3 * grid, 5 * grid
    input_shapes = descriptor.input_shapes(height, width, count)
    inputs = tuple(map(torch.zeros, input_shapes.values()))

    batch, rows, columns = (torch.export.Dim(name) for name in ("batch", "rows", "columns"))
    shapes = torch.export.ShapesCollection()
    for tensor in inputs:
        scale = tensor.shape[2] * grid // height
        shapes[tensor] = {0: batch, 2: scale * rows, 3: scale * columns} if scale else {0: batch}
    return _export(
        network,
        inputs,
        input_names=list(input_shapes),
        output_names=descriptor.output_names(),
        dynamic_shapes=shapes.dynamic_shapes(network, inputs),
        optimize=False,  # it would store a second, transposed copy of each linear layer
    )


def to_fixed_onnx(graph: FixedGraph) -> bytes:
    """One file, with the weights inside."""
    data: bytes = _export(graph.trace(), input_names=list(graph.shapes), output_names=graph.outputs).SerializeToString()
    return data


def _export(*arguments: Any, **options: Any) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it warns of torchvision, which we do not use
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(*arguments, **options, opset_version=18, verbose=False)
    assert program is not None
    graph: onnx.ModelProto = program.model_proto
    # The exporter's notes hold stack traces, and so the paths of the machine that trained the model.
    parts = graph.graph
    for part in (parts, *parts.node, *parts.input, *parts.output, *parts.initializer, *parts.value_info):
        part.ClearField("metadata_props")
    return graph
