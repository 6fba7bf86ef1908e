"""Back ends run a model. Each imports its runtime only when it is chosen."""

import logging
import shutil
import threading
from typing import Literal

from desnow.model.descriptor import Model
from desnow.model.errors import DesnowError, needs_extra
from desnow.pipeline.backends.interface import Backend, Plan, Session
from desnow.pipeline.pictures import Picture

BackendName = Literal["auto", "tensorrt", "torch-tensorrt", "torch", "openvino"]
Candidate = tuple[BackendName, bool]
"""A back end, and whether it keeps to float32."""

log = logging.getLogger(__name__)


def load_backend(name: BackendName, model: Model, full_precision: bool = False) -> Backend:
    if name == "openvino":
        from desnow.pipeline.backends.open_vino import OpenVinoBackend

        return OpenVinoBackend(model, full_precision=full_precision)
    if name == "torch":
        with needs_extra("train", "the torch back end"):
            from desnow.pipeline.backends.pytorch import TorchBackend
        return TorchBackend(model, full_precision=full_precision)
    with needs_extra("tensorrt" if name == "tensorrt" else "torch-tensorrt", f"the {name} back end"):
        from desnow.export.routes import DynamoRoute, OnnxRoute
        from desnow.pipeline.backends.tensor_rt import TensorRtBackend
    route = OnnxRoute("CURRENT") if name == "tensorrt" else DynamoRoute()
    return TensorRtBackend(model, route, full_precision=full_precision)


def why_no_gpu() -> str | None:
    # Importing PyTorch takes seconds, so it is asked only where NVIDIA's driver is installed.
    if not shutil.which("nvidia-smi"):
        return "no NVIDIA driver found"
    try:
        with needs_extra("tensorrt", "the GPU"):
            import torch
    except DesnowError as error:
        return str(error)
    return None if torch.cuda.is_available() else "PyTorch finds no CUDA device: see desnow doctor"


def choose_backend(name: BackendName, model: Model, full_precision: bool = False) -> "BackendChoice":
    """A named back end never falls back to another."""
    if name != "auto":
        return BackendChoice(model, [(name, full_precision)], "as asked")
    if reason := why_no_gpu():
        return BackendChoice(model, [("openvino", full_precision)], reason)
    # Some cards get float16 wrong, and are still faster in float32 than a CPU.
    order: list[Candidate] = [("tensorrt", full_precision), ("torch", full_precision), ("torch", True)]
    return BackendChoice(model, [*dict.fromkeys(order), ("openvino", full_precision)], "a CUDA device was found")


class BackendChoice:
    """The first of the candidates that works. One that later cannot open a session gives way to the next."""

    def __init__(self, model: Model, candidates: list[Candidate], reason: str) -> None:
        self._model, self._waiting, self._lock = model, candidates[::-1], threading.Lock()
        self._reason, self._failures = reason, list[str]()
        self.backend = self._load_next()

    @property
    def reason(self) -> str:
        return "; ".join(self._failures) or self._reason

    def open_session(self, like: Picture, plan: Plan) -> Session:
        with self._lock:
            while True:
                try:
                    return self.backend.open_session(like, plan)
                except DesnowError as error:
                    self._give_up(error)
                    self.backend = self._load_next()
                    name, precision = self.backend.name, self.backend.precision
                    log.warning("%s: using %s (%s); a --backend skips this try", self._failures[-1], name, precision)

    def _load_next(self) -> Backend:
        while True:
            name, full_precision = self._waiting.pop()
            try:
                return load_backend(name, self._model, full_precision)
            except DesnowError as error:
                self._give_up(error)

    def _give_up(self, error: DesnowError) -> None:
        if not self._waiting:
            raise error
        self._failures.append(str(error))
