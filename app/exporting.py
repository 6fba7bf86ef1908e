"""A model as one file for another program: whole frames in, cleaned frames out, in float16."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from desnow.export.check import check_agreement
from desnow.export.fixed import FixedGraph
from desnow.export.graph import to_fixed_onnx
from desnow.export.routes import DynamoRoute, OnnxRoute, has_gpu, is_turing
from desnow.export.runner import EngineRunner
from desnow.model.descriptor import Model
from desnow.model.errors import DesnowError
from desnow.model.networks import load_network
from desnow.model.planes import Array
from desnow.model.simulator.samples import probe_frames
from desnow.pipeline.device.colours import enlarged, reduced
from desnow.pipeline.device.tiles import Runner, Tiled
from desnow.pipeline.pictures import YuvPicture
from desnow.pipeline.tiling import Tiling

MAX_WORKING_GB = 16


@dataclass(frozen=True)
class Export:
    data: bytes
    made_by: str
    checked_on: str | None
    largest_error_levels: float


class WholeFrames(nn.Module):
    """Pads, tiles, runs the network, blends and adds. A result is in levels, and is not rounded."""

    def __init__(self, model: Model, width: int, height: int, dtype: torch.dtype, batch: int | None = None) -> None:
        super().__init__()
        self._descriptor, self._factor = model.descriptor, model.descriptor.reduction(height, width)
        self._size, self._dtype = (height, width), dtype
        rows, columns = model.descriptor.seen_size(height, width)
        self.tiling = Tiling(rows, columns, model.descriptor, model.descriptor.tile_px or max(self._size))
        self.tiled = Tiled(load_network(model).to(dtype), model.descriptor, self.tiling, batch or self.tiling.count)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        count = len(self._descriptor.planes)
        own_end = count + 1 + len(self._descriptor.state)
        newest, frames = inputs[:count], [*inputs[own_end:], *inputs[:count]]
        outputs = self.tiled(
            *(plane.to(self._dtype) for plane in reduced(newest, self._factor)), *inputs[count:own_end]
        )
        small = reduced(frames[:count], self._factor)[0]
        changes = enlarged([change.float() for change in outputs[:count]], frames[:count], small, self._factor)
        totals = (
            (plane + change).clamp(0, 255).to(self._dtype) for plane, change in zip(frames, changes, strict=False)
        )
        return *totals, *outputs[count:], *(plane.clone() for plane in frames[count:])

    def graph(self) -> FixedGraph:
        descriptor = self._descriptor
        shapes = descriptor.input_shapes(*self._size) | self.tiled.state_shapes
        # The frames that wait for their corrections, oldest first.
        waiting = {
            f"state_{plane}_{age}": shapes[plane]
            for age in range(descriptor.look_ahead, 0, -1)
            for plane in descriptor.planes
        }
        outputs = descriptor.output_names("clear") + [f"next_{name}" for name in waiting]
        return FixedGraph(self, shapes | waiting, outputs, self._dtype)


def export_model(model: Model, file_format: str, width: int, height: int, turing: bool = False) -> Export:
    if model.descriptor.pixel_format == "yuv420" and (width % 2 or height % 2):
        raise DesnowError(f"this model takes 4:2:0 frames, whose width and height are even: {width}×{height} is not")
    module = WholeFrames(model, width, height, torch.float16)
    working_gb = module.tiling.count * math.prod(module.tiling.tile_shape) * model.descriptor.bytes_per_pixel / 1e9
    if working_gb > MAX_WORKING_GB:
        raise DesnowError(f"at {width}×{height} this model needs {working_gb:.0f} GB: the limit is {MAX_WORKING_GB}")
    graph = module.graph()

    def check(run: Runner, device: str) -> float:
        exact = WholeFrames(model, width, height, torch.float32, batch=1)
        wanted = play_probe(model, exact.graph(), exact)
        return check_agreement(play_probe(model, graph, run, device), wanted, "the export")

    if file_format == "onnx":
        data = to_fixed_onnx(graph)
        return Export(data, "ONNX", "the CPU", check(_on_openvino(data), "cpu"))

    route = OnnxRoute("SM75" if turing or is_turing() else None) if file_format == "tensorrt" else DynamoRoute()
    data = route.build(graph)
    if not has_gpu() or (turing and not is_turing()):
        return Export(data, route.tensorrt.version, None, math.nan)
    with torch.cuda.stream(torch.cuda.Stream()):
        error = check(EngineRunner(route.tensorrt, graph, lambda: data, "cuda"), "cuda")
    return Export(data, route.tensorrt.version, torch.cuda.get_device_name(), error)


def play_probe(model: Model, graph: FixedGraph, run: Runner, device: str = "cpu") -> Iterator[Array]:
    """Each cleaned plane of the probe's frames."""
    descriptor = model.descriptor
    inputs = [part.to(device) for part in graph.example_inputs().values()]
    height, width = inputs[0].shape[2:]
    strength, *state = inputs[len(descriptor.planes) :]
    for frame in probe_frames(width + width % 2, height + height % 2, bool(state)):
        pixels = YuvPicture.of(frame).for_model(descriptor.pixel_format)
        planes = [torch.tensor(plane[..., :height, :width]).clamp(0, 255).round() for plane in pixels]
        planes = [plane.to(like).reshape(like.shape) for plane, like in zip(planes, inputs, strict=False)]
        outputs = run(*planes, strength + 1, *state)
        state = list(outputs[len(planes) :])
        yield from (plane.float().cpu().numpy() for plane in outputs[: len(planes)])


def _on_openvino(data: bytes) -> Callable[..., Sequence[Tensor]]:
    from desnow.pipeline.backends.open_vino import ov

    core = ov.Core()
    compiled = core.compile_model(core.read_model(data), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return lambda *inputs: [torch.tensor(part) for part in compiled([np.asarray(x) for x in inputs]).to_tuple()]
