"""Frame by frame, for programs that read their own video."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from desnow.engine import Engine
from desnow.model.errors import DesnowError
from desnow.pipeline.backends import BackendName
from desnow.pipeline.pictures import BgrPicture


class Desnower:
    """Removes snow from one camera's frames, given in order. It holds that camera's history: make one per camera."""

    def __init__(
        self,
        model: str | Path = "fast",
        *,
        backend: BackendName = "auto",
        strength: float = 1,
        dehaze: float = 0,
        tile: int | None = None,
    ) -> None:
        self._stream = Engine(model=model, backend=backend, strength=strength, dehaze=dehaze, tile=tile).new_stream()

    def __call__(self, frame: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Take H×W×3 uint8 BGR, of any size and stride, and return a new array like it."""
        if not isinstance(frame, np.ndarray):
            raise DesnowError(f"a frame must be a NumPy array, not {type(frame).__name__}")
        if frame.dtype != np.uint8 or frame.shape[2:] != (3,) or not frame.size:
            raise DesnowError(f"a frame must be H×W×3 uint8 BGR, not {frame.dtype} of shape {frame.shape}")
        clear = self._stream(BgrPicture((np.ascontiguousarray(frame),))).planes[0]
        return np.require(clear, requirements="O")  # a GPU's pinned memory is too scarce for callers to keep

    def reset(self) -> None:
        """Forget earlier frames. This happens by itself at a cut, or when the size changes."""
        self._stream.tile.reset()
