"""The tuned CPU path: a model's ONNX graph through OpenVINO."""

import importlib
import sys
import threading
from itertools import cycle
from typing import Any

import numpy as np

from desnow.model.descriptor import Model
from desnow.model.errors import DesnowError
from desnow.model.planes import Pixels, planewise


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
        self.precision = "f32" if full_precision else native
        self._compiled_for: object = None
        self._compiled: Any = None
        self._lock = threading.Lock()

    def open_session(self, tiles: int, height: int, width: int, dtype: np.dtype[Any]) -> "OpenVinoSession":
        # Many small tiles go faster with a core each than with all cores on each in turn.
        side_by_side = not self._descriptor.state and tiles > 1
        with self._lock:
            if self._compiled_for != (layout := (height, width, dtype, side_by_side)):
                self._compiled, self._compiled_for = self._compile(*layout), layout
            count = self._compiled.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS") if side_by_side else tiles
            return OpenVinoSession([self._compiled.create_infer_request() for _ in range(count)], side_by_side)

    def _compile(self, height: int, width: int, dtype: np.dtype[Any], side_by_side: bool) -> Any:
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
        settings = {"INFERENCE_PRECISION_HINT": self.precision, "ENABLE_CPU_PINNING": False}
        settings["PERFORMANCE_HINT"] = "THROUGHPUT" if side_by_side else "LATENCY"
        return self._core.compile_model(graph, "CPU", settings)


class OpenVinoSession:
    """Tiles take the requests in turn. A model with history has a request for each tile, which holds that history."""

    def __init__(self, requests: list[Any], side_by_side: bool) -> None:
        self._requests, self._side_by_side = requests, side_by_side

    def correct(self, tiles: list[Pixels], strength: float) -> list[Pixels]:
        corrections = [planewise(lambda plane: np.empty(plane.shape, np.float32), tile) for tile in tiles]
        try:
            for request, tile, correction in zip(cycle(self._requests), tiles, corrections):
                request.wait()
                for name, plane, change in zip(tile._fields, tile, correction, strict=True):
                    request.set_tensor(name, _shared(plane))
                    request.set_tensor(f"{name}_correction", _shared(change))
                request.get_tensor("strength").data[...] = strength
                request.start_async() if self._side_by_side else request.infer(share_outputs=True)
        finally:  # the arrays must outlive the requests that write to them
            for request in self._requests:
                request.wait()
        return corrections

    def reset(self) -> None:
        for request in self._requests:
            request.reset_state()


def _shared(plane: Any) -> Any:
    return ov.Tensor(plane.reshape(1, -1, *plane.shape[-2:]), shared_memory=True)
