"""PyTorch to ONNX."""

import logging
import warnings

import onnx
import torch

from desnow.model.descriptor import Descriptor
from desnow.model.networks import Network


def to_onnx(network: Network, descriptor: Descriptor) -> onnx.ModelProto:
    """A float32 graph for any batch and size. Each input `state_X` is fed from the last frame's `next_state_X`."""
    grid = descriptor.size_multiple
    count, height, width = 2, 3 * grid, 5 * grid
    input_shapes = descriptor.input_shapes(height, width)
    inputs = tuple(torch.zeros(count, *shape[1:]) for shape in input_shapes.values())

    batch, rows, columns = (torch.export.Dim(name) for name in ("batch", "rows", "columns"))
    shapes = torch.export.ShapesCollection()
    for tensor in inputs:
        scale = tensor.shape[2] * grid // height
        shapes[tensor] = {0: batch, 2: scale * rows, 3: scale * columns} if scale else {0: batch}

    output_names = [f"{name}_correction" for name in descriptor.planes] + [f"next_{name}" for name in descriptor.state]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it warns of torchvision, which we do not use
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network,
            inputs,
            input_names=list(input_shapes),
            output_names=output_names,
            dynamic_shapes=shapes.dynamic_shapes(network, inputs),
            opset_version=18,
            optimize=False,  # it would store a second, transposed copy of each linear layer
            verbose=False,
        )
    assert program is not None
    graph: onnx.ModelProto = program.model_proto
    # The exporter's notes hold stack traces, and so the paths of the machine that trained the model.
    parts = graph.graph
    for part in (parts, *parts.node, *parts.input, *parts.output, *parts.initializer, *parts.value_info):
        part.ClearField("metadata_props")
    return graph
