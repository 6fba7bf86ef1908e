"""The tuned CPU path: a model's ONNX graph through OpenVINO."""

import importlib
import sys
import threading
from itertools import cycle
from typing import Any

import numpy as np

from desnow.model.descriptor import Descriptor, Model
from desnow.model.errors import DesnowError
from desnow.model.planes import Memory, Pixels, planewise
from desnow.pipeline.backends.interface import P, Plan
from desnow.pipeline.pictures import Picture
from desnow.pipeline.reduction import enlarged, reduced
from desnow.pipeline.tiling import Tiling


def _import_without_usage_reporting() -> Any:
    """`import openvino` loads its model converter, which reports usage over the network. None in `sys.modules`
    makes that one import fail, which OpenVINO allows for. It is removed again, for programs that want the converter.
    """
    converter = "openvino.tools.ovc"
    sys.modules.setdefault(converter, None)  # type: ignore[arg-type]
    try:
        importlib.import_module("openvino.passes")
    finally:
        if sys.modules[converter] is None:
            del sys.modules[converter]
    return sys.modules["openvino"]


ov = _import_without_usage_reporting()


class OpenVinoBackend:
    name = "openvino"
    device = "CPU"

    def __init__(self, model: Model, *, full_precision: bool = False) -> None:
        self._core = ov.Core()
        self._descriptor = model.descriptor
        try:
            self._graph = self._core.read_model(model.graph_path.resolve())
        except RuntimeError as error:
            raise DesnowError(f"the model in {model.folder} is damaged: OpenVINO cannot read it") from error
        native = self._core.get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()
        self.precision = "f32" if full_precision or model.descriptor.needs_float32 else native
        self._compiled_for: object = None
        self._compiled: Any = None
        self._lock = threading.Lock()

    def open_session(self, like: Picture, plan: Plan) -> "OpenVinoSession":
        descriptor = self._descriptor
        tiling = Tiling.of(like, descriptor, plan.tile_px, plan.overlaps)
        dtype = like.for_model(descriptor.pixel_format)[0].dtype
        # Many small tiles go faster with a core each than with all cores on each in turn.
        side_by_side = not descriptor.state and tiling.count > 1
        with self._lock:
            if self._compiled_for != (layout := (*tiling.tile_shape, dtype, side_by_side, plan.streams)):
                self._compiled, self._compiled_for = self._compile(*layout), layout
            count = self._compiled.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS") if side_by_side else tiling.count
            requests = [self._compiled.create_infer_request() for _ in range(count)]
        return OpenVinoSession(requests, side_by_side or plan.streams > 1, descriptor, tiling, plan.strength)

    def _compile(self, height: int, width: int, dtype: np.dtype[Any], side_by_side: bool, streams: int) -> Any:
        """Fixed shapes let OpenVINO fuse more. State stays inside it, in its own layout and precision."""
        graph = self._graph.clone()
        graph.reshape(self._descriptor.input_shapes(height, width))
        conversions = ov.preprocess.PrePostProcessor(graph)
        for plane in self._descriptor.planes:
            conversions.input(plane).tensor().set_element_type(ov.Type(dtype))
        graph = conversions.build()
        passes = ov.passes.Manager()
        passes.register_pass(ov.passes.MakeStateful({name: f"next_{name}" for name in self._descriptor.state}))
        passes.run_passes(graph)
        # Pinned threads would be stuck behind the codecs' threads, which share the same cores.
        settings: dict[str, object] = {"INFERENCE_PRECISION_HINT": self.precision, "ENABLE_CPU_PINNING": False}
        settings["PERFORMANCE_HINT"] = "THROUGHPUT" if side_by_side else "LATENCY"
        if streams > 1:  # cameras that each took every core would spend a third of their time changing places
            settings["NUM_STREAMS"] = min(streams, self._core.get_property("CPU", "RANGE_FOR_STREAMS")[1])
        return self._core.compile_model(graph, "CPU", settings)


class OpenVinoSession:
    """Tiles take the requests in turn. A model with history has a request for each tile, which holds that history."""

    def __init__(
        self, requests: list[Any], side_by_side: bool, descriptor: Descriptor, tiling: Tiling, strength: float
    ) -> None:
        self._requests, self._side_by_side = requests, side_by_side
        self._descriptor, self._tiling, self._strength = descriptor, tiling, strength

    def tile(self, picture: Picture) -> list[Pixels]:
        factor = self._descriptor.reduction(*picture.planes[0].shape[:2])
        return self._tiling.split(reduced(picture.for_model(self._descriptor.pixel_format), factor))

    def infer(self, tiles: list[Pixels], starts_scene: bool) -> list[Pixels]:
        """What to add to each tile, as float32 in 8-bit levels."""
        if starts_scene:
            for request in self._requests:
                request.reset_state()
        corrections = [planewise(lambda plane: np.empty(plane.shape, np.float32), tile) for tile in tiles]
        try:
            for request, tile, correction in zip(cycle(self._requests), tiles, corrections):
                request.wait()
                for name, plane, change in zip(tile._fields, tile, correction, strict=True):
                    request.set_tensor(name, _shared(plane))
                    request.set_tensor(f"{name}_correction", _shared(change))
                request.get_tensor("strength").data[...] = self._strength
                request.start_async() if self._side_by_side else request.infer(share_outputs=True)
        finally:  # the arrays must outlive the requests that write to them
            for request in self._requests:
                request.wait()
        return corrections

    def snowfall(self) -> float:
        return max(float(part.state.data.max()) for part in self._states()["state_snowfall"])

    def history(self) -> Memory:
        return {name: np.concatenate([part.state.data for part in parts]) for name, parts in self._states().items()}

    def restore(self, history: Memory) -> None:
        shapes = self._descriptor.input_shapes(*self._tiling.tile_shape, self._tiling.count)
        if all(name in history and list(history[name].shape) == shapes[name] for name in self._descriptor.state):
            for name, parts in self._states().items():
                for part, row in zip(parts, history[name], strict=True):
                    part.state = ov.Tensor(row[None].astype(np.float32))

    def _states(self) -> dict[str, list[Any]]:
        """OpenVINO names a state by its input and its output, joined."""
        by_request = [{part.name: part for part in request.query_state()} for request in self._requests]
        return {name: [parts[f"{name}next_{name}"] for parts in by_request] for name in self._descriptor.state}

    def stitch(self, picture: P, corrections: list[Pixels]) -> P:
        factor = self._descriptor.reduction(*picture.planes[0].shape[:2])
        return picture.corrected(enlarged(self._tiling.blend(corrections), picture, factor))


def _shared(plane: Any) -> Any:
    return ov.Tensor(plane.reshape(1, -1, *plane.shape[-2:]), shared_memory=True)
