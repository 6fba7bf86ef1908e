"""PyTorch to ONNX."""

import logging
import warnings

import onnx
import torch

from desnow.model.fast import SIZE_MULTIPLE, FastNetwork, State


def to_onnx(network: FastNetwork) -> onnx.ModelProto:
    """A float32 graph for any batch and size. Each input `state_X` is fed from the last frame's `next_state_X`."""
    count, height, width = 2, 4 * SIZE_MULTIPLE, 6 * SIZE_MULTIPLE
    frame = torch.zeros(count, 1, height, width), torch.zeros(count, 2, height // 2, width // 2)
    inputs = *frame, torch.ones(count, 1, 1, 1), *network.initial_state(count, height, width)

    batch, rows, columns = (torch.export.Dim(name) for name in ("batch", "rows", "columns"))
    shapes = torch.export.ShapesCollection()
    for tensor in inputs:
        scale = tensor.shape[2] * SIZE_MULTIPLE // height
        shapes[tensor] = {0: batch, 2: scale * rows, 3: scale * columns} if scale else {0: batch}

    state_names = [f"state_{name}" for name in State._fields]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it warns of torchvision, which we do not use
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network,
            inputs,
            input_names=["luma", "chroma", "strength", *state_names],
            output_names=["luma_correction", "chroma_correction", *(f"next_{name}" for name in state_names)],
            dynamic_shapes=shapes.dynamic_shapes(network, inputs),
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    graph: onnx.ModelProto = program.model_proto
    # The exporter's notes hold stack traces, and so the paths of the machine that trained the model.
    parts = graph.graph
    for part in (parts, *parts.node, *parts.input, *parts.output, *parts.initializer, *parts.value_info):
        part.ClearField("metadata_props")
    return graph
