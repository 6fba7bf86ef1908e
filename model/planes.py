"""The picture types that models and the simulator share. A field's name is the name of a graph's input."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Memory = dict[str, Array]
"""What a stage holds of earlier frames, in a form that can be stored."""

NEUTRAL_CHROMA = 128


class Planes(NamedTuple):
    """4:2:0 pictures in 8-bit levels, as uint8 or float32. Any leading axes, such as time, are shared."""

    luma: Array
    """... × H × W"""
    chroma: Array
    """... × 2 × H/2 × W/2: U, then V"""

    def rounded(self) -> "Planes":
        return Planes(*map(rounded, self))

    def at(self, index: int | slice) -> "Planes":
        return Planes(self.luma[index], self.chroma[index])


class Rgb(NamedTuple):
    """Pictures in 8-bit levels, as uint8 or float32."""

    rgb: Array
    """... × 3 × H × W"""

    @classmethod
    def of(cls, interleaved: Array) -> "Rgb":
        """A view of ... × H × W × 3."""
        return cls(np.moveaxis(interleaved, -1, -3))

    @property
    def interleaved(self) -> Array:
        return np.moveaxis(self.rgb, -3, -1)


Pixels = Planes | Rgb
PixelFormat = Literal["yuv420", "rgb"]
SomePixels = TypeVar("SomePixels", bound=Pixels)


def rounded(plane: Array) -> Array:
    levels: Array = plane if plane.dtype == np.uint8 else np.clip(np.rint(plane), 0, 255).astype(np.uint8)
    return levels


def planewise(function: Callable[..., Array], *pictures: SomePixels) -> SomePixels:
    """Call `function` with the first plane of each picture, then with the second."""
    return type(pictures[0])(*map(function, *pictures))


def stack(pictures: Sequence[SomePixels]) -> SomePixels:
    return planewise(lambda *planes: np.stack(planes), *pictures)
