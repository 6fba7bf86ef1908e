"""Frame by frame, for programs that read their own video."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from desnow.engine import Engine
from desnow.model.colour import ColourCoding
from desnow.model.errors import DesnowError
from desnow.pipeline.backends import BackendName
from desnow.pipeline.pictures import BgrPicture, YuvPicture

if TYPE_CHECKING:
    from torch import Tensor

Frame = TypeVar("Frame", bound="NDArray[Any] | Tensor")


@dataclass(frozen=True)
class Cleaned(Generic[Frame]):
    frame: Frame
    mask: Frame
    """H×W uint8: by how many levels the model changed each pixel."""
    amount: float
    """The share of pixels that it changed by over 8 levels."""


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
        full_size: bool = False,
        colours: Literal["bgr", "rgb"] = "bgr",
    ) -> None:
        if (order := str(colours).lower()) not in ("bgr", "rgb"):
            raise DesnowError(f"colours must be bgr or rgb, not {colours}")
        self._engine = Engine(
            model=model, backend=backend, strength=strength, dehaze=dehaze, tile=tile, full_size=full_size
        )
        self._stream, self._is_rgb = self._engine.new_stream(), order == "rgb"

    def __call__(self, frame: Frame) -> Frame:
        """Take an H×W×3 or H×W uint8 array of any size and stride, or a tensor, and return a new one like it."""
        clear: Frame = self._cleaned(frame, with_mask=False).frame
        return clear

    def clean(self, frame: Frame) -> Cleaned[Frame]:
        """The same, with where the snow was and how much."""
        return self._cleaned(frame, with_mask=True)

    def reset(self) -> None:
        """Forget earlier frames. This happens by itself at a cut, or when the size changes."""
        self._stream.tile.reset()

    def _cleaned(self, frame: Any, with_mask: bool) -> Cleaned[Any]:
        if isinstance(frame, np.ndarray):
            return Cleaned(*self._array(frame, with_mask))
        if "torch" in sys.modules and isinstance(frame, sys.modules["torch"].Tensor):
            from desnow.tensors import clean_tensor

            needs_host = self._engine.settings.dehaze or self._engine.model.descriptor.look_ahead
            tiler = None if needs_host else self._stream.tile
            return Cleaned(*clean_tensor(frame, tiler, self._is_rgb, with_mask, self._array))
        raise DesnowError(f"a frame must be a NumPy array or a torch tensor, not {type(frame).__name__}")

    def _array(self, frame: NDArray[Any], with_mask: bool) -> tuple[Any, Any, float]:
        if frame.dtype != np.uint8 or frame.ndim < 2 or frame.shape[2:] not in ((), (1,), (3,)) or not frame.size:
            raise DesnowError(f"a frame must be H×W×3 or H×W uint8, not {frame.dtype} of shape {frame.shape}")
        pixels, is_grey = np.ascontiguousarray(frame), frame.shape[2:] != (3,)
        is_swapped = self._is_rgb and not is_grey
        self._stream.stitch.with_masks = with_mask
        picture = self._stream(
            YuvPicture((pixels.reshape(frame.shape[:2]),), coding=ColourCoding(full_range=True))
            if is_grey
            else BgrPicture((cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if is_swapped else pixels,))
        )
        assert picture.snow
        # A GPU's pinned memory is too scarce for callers to keep.
        clear = (
            cv2.cvtColor(picture.planes[0], cv2.COLOR_BGR2RGB)
            if is_swapped
            else np.require(picture.planes[0], requirements="O")
        )
        return clear if clear.shape == frame.shape else clear[..., None], picture.snow.mask, picture.snow.amount
