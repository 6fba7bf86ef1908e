"""A model's PyTorch network: float32 on the CPU, or float16 on a CUDA device."""

from typing import Any

import numpy as np
import torch

from desnow.model.descriptor import Model
from desnow.model.networks import Network, load_network
from desnow.model.planes import Pixels


class TorchBackend:
    name = "torch"

    def __init__(
        self, model: Model, *, device: str | None = None, dtype: torch.dtype | None = None, full_precision: bool = False
    ) -> None:
        place = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        dtype = dtype or (torch.float16 if place.type == "cuda" and not full_precision else torch.float32)
        self.device = torch.cuda.get_device_name(place) if place.type == "cuda" else "CPU"
        self.precision = f"f{8 * dtype.itemsize}"
        self._network = load_network(model).to(place, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def open_session(self, tiles: int, height: int, width: int, dtype: np.dtype[Any]) -> "TorchSession":
        return TorchSession(self._network, tiles, height, width)


class TorchSession:
    def __init__(self, network: Network, tiles: int, height: int, width: int) -> None:
        self._network, self._size, self._like = network, (height, width), next(network.parameters())
        self._states: list[list[torch.Tensor]] = [[]] * tiles
        self.reset()

    @torch.inference_mode()
    def correct(self, tiles: list[Pixels], strength: float) -> list[Pixels]:
        like, corrections = self._like, list[Pixels]()
        for tile, state in zip(tiles, self._states, strict=True):
            planes = [torch.from_numpy(plane).to(like.device).view(1, -1, *plane.shape[-2:]) for plane in tile]
            planes = [plane.to(like.dtype, memory_format=torch.channels_last) for plane in planes]
            outputs = self._network(*planes, like.new_full((1, 1, 1, 1), strength), *state)
            changes, state[:] = outputs[: len(tile)], outputs[len(tile) :]
            corrections.append(
                type(tile)(*(change[0].squeeze(0).float().contiguous().cpu().numpy() for change in changes))
            )
        return corrections

    def reset(self) -> None:
        self._states = [list(self._network.initial_state(1, *self._size)) for _ in self._states]
