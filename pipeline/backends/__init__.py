"""Back ends run a model. Each imports its runtime only when it is chosen."""

import importlib.util
import shutil
from typing import Literal

from desnow.model.descriptor import Model
from desnow.model.errors import needs_train_extra
from desnow.pipeline.backends.interface import Backend

BackendName = Literal["auto", "openvino", "torch"]


def load_backend(name: BackendName, model: Model, full_precision: bool = False) -> tuple[Backend, str]:
    """The back end, and why it was chosen. A named one never falls back to another."""
    name, reason = _choose() if name == "auto" else (name, "as asked")
    if name == "torch":
        with needs_train_extra("the torch back end"):
            from desnow.pipeline.backends.pytorch import TorchBackend
        return TorchBackend(model, full_precision=full_precision), reason
    from desnow.pipeline.backends.open_vino import OpenVinoBackend

    return OpenVinoBackend(model, full_precision=full_precision), reason


def _choose() -> tuple[BackendName, str]:
    # Importing PyTorch takes seconds, so it is asked only where NVIDIA's driver is installed.
    if not shutil.which("nvidia-smi"):
        return "openvino", "no NVIDIA driver found"
    if not importlib.util.find_spec("torch"):
        return "openvino", "using the GPU needs PyTorch"
    import torch

    if not torch.cuda.is_available():
        return "openvino", "PyTorch finds no CUDA device"
    return "torch", "a CUDA device was found"
