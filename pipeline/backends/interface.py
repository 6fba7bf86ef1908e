"""What every back end offers."""

from typing import Any, Protocol

import numpy as np

from desnow.model.planes import Planes


class Session(Protocol):
    """A model with the history of one stream of tiles, all of one size. Use it from one thread at a time."""

    def correct(self, tile: Planes, strength: float) -> Planes:
        """What to add to the tile, as new float32 arrays in 8-bit levels."""

    def reset(self) -> None:
        """Forget all earlier tiles."""


class Backend(Protocol):
    """A loaded model, which any number of sessions can share."""

    name: str
    device: str
    precision: str

    def open_session(self, height: int, width: int, dtype: np.dtype[Any]) -> Session:
        """Sizes are multiples of the model's; `dtype` is uint8 or float32."""
