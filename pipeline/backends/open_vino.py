"""The tuned CPU path: a model's ONNX graph through OpenVINO."""

import importlib
import sys
import threading
from typing import Any

import numpy as np

from desnow.model.descriptor import Model
from desnow.model.errors import DesnowError
from desnow.model.planes import Planes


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

    def open_session(self, height: int, width: int, dtype: np.dtype[Any]) -> "OpenVinoSession":
        with self._lock:
            if self._compiled_for != (height, width, dtype):
                self._compiled, self._compiled_for = self._compile(height, width, dtype), (height, width, dtype)
            return OpenVinoSession(self._compiled.create_infer_request())

    def _compile(self, height: int, width: int, dtype: np.dtype[Any]) -> Any:
        """Fixed shapes let OpenVINO fuse more. State stays inside it, in its own layout and precision."""
        graph = self._graph.clone()
        graph.reshape(self._descriptor.input_shapes(height, width))
        conversions = ov.preprocess.PrePostProcessor(graph)
        for plane in Planes._fields:
            conversions.input(plane).tensor().set_element_type(ov.Type(dtype))
        graph = conversions.build()
        passes = ov.passes.Manager()
        passes.register_pass(ov.passes.MakeStateful({name: f"next_{name}" for name in self._descriptor.state}))
        passes.run_passes(graph)
        # Pinned threads would be stuck behind the codecs' threads, which share the same cores.
        settings = {"INFERENCE_PRECISION_HINT": self.precision, "ENABLE_CPU_PINNING": False}
        return self._core.compile_model(graph, "CPU", settings)


class OpenVinoSession:
    def __init__(self, request: Any) -> None:
        self._request = request

    def correct(self, tile: Planes, strength: float) -> Planes:
        correction = Planes(*(np.empty(plane.shape, np.float32) for plane in tile))
        for name, plane, change in zip(Planes._fields, tile, correction, strict=True):
            self._request.set_tensor(name, _shared(plane))
            self._request.set_tensor(f"{name}_correction", _shared(change))
        self._request.get_tensor("strength").data[...] = strength
        self._request.infer(share_outputs=True)
        return correction

    def reset(self) -> None:
        self._request.reset_state()


def _shared(plane: Any) -> Any:
    return ov.Tensor(plane.reshape(1, -1, *plane.shape[-2:]), shared_memory=True)
