"""A model's PyTorch network: float32 on the CPU, or float16 on a CUDA device."""

import torch

from desnow.model.descriptor import Model
from desnow.model.networks import load_network
from desnow.pipeline.backends.interface import Plan
from desnow.pipeline.device.backend import DeviceBackend, gpu_failures_named
from desnow.pipeline.device.session import DeviceSession
from desnow.pipeline.device.tiles import Runner
from desnow.pipeline.pictures import Picture


class TorchBackend(DeviceBackend):
    name = "torch"
    memory_format = torch.channels_last

    def __init__(
        self, model: Model, *, device: str | None = None, dtype: torch.dtype | None = None, full_precision: bool = False
    ) -> None:
        device = device or ("cuda" if torch.cuda.is_available() else "cpu")
        dtype = dtype or (torch.float16 if device == "cuda" and not full_precision else torch.float32)
        with gpu_failures_named(self.name):
            super().__init__(model, device, dtype)
            self._network = load_network(model).to(device, dtype, memory_format=self.memory_format)  # type: ignore[call-overload]

    def open_session(self, like: Picture, plan: Plan) -> DeviceSession:
        if self.place == "cpu" or self.dtype != torch.float32:
            return super().open_session(like, plan)
        # cuDNN would round float32 to ten bits. The session's CUDA graph keeps the kernels that are chosen here.
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return super().open_session(like, plan)

    def open_runner(self, batch: int, height: int, width: int) -> Runner:
        runner: Runner = self._network
        return runner
