"""A model's PyTorch network: float32 on the CPU, or float16 on a CUDA device."""

from typing import Any

import numpy as np
import torch

from desnow.model.descriptor import Model
from desnow.model.fast import FastNetwork
from desnow.model.networks import load_network
from desnow.model.planes import Planes


class TorchBackend:
    name = "torch"

    def __init__(self, model: Model, *, device: str | None = None, dtype: torch.dtype | None = None) -> None:
        place = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        dtype = dtype or (torch.float16 if place.type == "cuda" else torch.float32)
        self.device = torch.cuda.get_device_name(place) if place.type == "cuda" else "CPU"
        self.precision = f"f{8 * dtype.itemsize}"
        self._network = load_network(model).to(place, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def open_session(self, height: int, width: int, dtype: np.dtype[Any]) -> "TorchSession":
        return TorchSession(self._network, height, width)


class TorchSession:
    def __init__(self, network: FastNetwork, height: int, width: int) -> None:
        self._network, self._size = network, (height, width)
        self._state: list[torch.Tensor] = []
        self.reset()

    @torch.inference_mode()
    def correct(self, tile: Planes, strength: float) -> Planes:
        like = self._state[0]
        planes = [torch.from_numpy(plane).to(like.device).view(1, -1, *plane.shape[-2:]) for plane in tile]
        planes = [plane.to(like.dtype, memory_format=torch.channels_last) for plane in planes]
        luma, chroma, *self._state = self._network(*planes, like.new_full((1, 1, 1, 1), strength), *self._state)
        return Planes(*(plane.float().contiguous().cpu().numpy() for plane in (luma[0, 0], chroma[0])))

    def reset(self) -> None:
        self._state = list(self._network.initial_state(1, *self._size))
