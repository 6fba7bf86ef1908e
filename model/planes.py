"""The picture type that models and the simulator share."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

NEUTRAL_CHROMA = 128


class Planes(NamedTuple):
    """4:2:0 pictures in 8-bit levels, as uint8 or float32. Any leading axes, such as time, are shared."""

    luma: Array
    """... × H × W"""
    chroma: Array
    """... × 2 × H/2 × W/2: U, then V"""

    def rounded(self) -> "Planes":
        return Planes(*(np.clip(np.rint(plane), 0, 255).astype(np.uint8) for plane in self))

    def at(self, index: int | slice) -> "Planes":
        return Planes(self.luma[index], self.chroma[index])


def stack(pictures: list[Planes]) -> Planes:
    return Planes(*(np.stack(planes) for planes in zip(*pictures, strict=True)))
