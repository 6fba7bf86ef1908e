"""What every back end offers."""

from typing import Any, Protocol

import numpy as np

from desnow.model.planes import Pixels


class Session(Protocol):
    """A model with the history of one stream, for each of its frames' tiles. Use it from one thread at a time."""

    def correct(self, tiles: list[Pixels], strength: float) -> list[Pixels]:
        """What to add to each tile of the next frame, as new float32 arrays in 8-bit levels."""

    def reset(self) -> None:
        """Forget all earlier frames."""


class Backend(Protocol):
    """A loaded model, which any number of sessions can share."""

    name: str
    device: str
    precision: str

    def open_session(self, tiles: int, height: int, width: int, dtype: np.dtype[Any]) -> Session:
        """Sizes are a tile's, and multiples of the model's; `dtype` is uint8 or float32."""
