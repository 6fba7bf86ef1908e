"""Pictures in their own formats. Each can show itself to a model, and take the model's correction.

A correction is added in the picture's own format and depth, so where it is zero the pixel stays exact.
"""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import cv2
import numpy as np

from desnow.model.planes import NEUTRAL_CHROMA, Array, Planes

# BT.601 with limited range, as video has it. Models are trained on a wide spread of colours, so one matrix serves.
_BGR_TO_YUV = np.array([[24.966, 128.553, 65.481], [112, -74.203, -37.797], [-18.214, -93.786, 112]]) / 255
_YUV_TO_BGR = np.linalg.inv(_BGR_TO_YUV).tolist()


class Picture(Protocol):
    @property
    def planes(self) -> tuple[Array, ...]: ...

    def for_model(self) -> Planes:
        """4:2:0 in 8-bit levels. An odd size is rounded up to an even one."""

    def corrected(self, correction: Planes) -> Self:
        """A new picture. The correction is float32, and shaped like the result of `for_model`."""


@dataclass(frozen=True)
class YuvPicture:
    planes: tuple[Array, ...]
    """Y alone; or Y, U and V at any subsampling, and perhaps alpha. uint8, or uint16 above 8 bits."""
    bits: int = 8

    def for_model(self) -> Planes:
        luma = _made_even(self.planes[0])
        half = luma.shape[0] // 2, luma.shape[1] // 2
        if len(self.planes) == 1:
            chroma = np.full((2, *half), NEUTRAL_CHROMA << (self.bits - 8), luma.dtype)
        else:
            chroma = np.stack([_resized(plane, half, cv2.INTER_AREA) for plane in self.planes[1:3]])
        if self.bits == 8:
            return Planes(luma, chroma)
        return Planes(*(np.multiply(plane, 2.0 ** (8 - self.bits), dtype=np.float32) for plane in (luma, chroma)))

    def corrected(self, correction: Planes) -> Self:
        height, width = self.planes[0].shape
        planes = [self._add(self.planes[0], correction.luma[:height, :width])]
        for plane, change in zip(self.planes[1:], correction.chroma, strict=False):
            planes.append(self._add(plane, _resized(change, plane.shape, cv2.INTER_LINEAR)))
        return replace(self, planes=(*planes, *self.planes[3:]))

    def _add(self, plane: Array, change: Array) -> Array:
        if self.bits == 8:
            return cv2.add(plane, change, dtype=cv2.CV_8U)
        total = cv2.addWeighted(plane, 1, change, 2 ** (self.bits - 8), 0, dtype=cv2.CV_16U)
        return total.clip(max=2**self.bits - 1, out=total)


@dataclass(frozen=True)
class BgrPicture:
    planes: tuple[Array]
    """One array, H×W×3 uint8."""

    def for_model(self) -> Planes:
        even = _made_even(self.planes[0])
        height, width = even.shape[:2]
        packed = cv2.cvtColor(even, cv2.COLOR_BGR2YUV_I420)
        return Planes(packed[:height], packed[height:].reshape(2, height // 2, width // 2))

    def corrected(self, correction: Planes) -> Self:
        height, width = self.planes[0].shape[:2]
        channels, (u, v) = [], correction.chroma
        for channel, (per_y, per_u, per_v) in zip(cv2.split(self.planes[0]), _YUV_TO_BGR, strict=True):
            colour = _resized(cv2.addWeighted(u, per_u, v, per_v, 0), correction.luma.shape, cv2.INTER_NEAREST)
            change = cv2.scaleAdd(correction.luma, per_y, colour, dst=colour)
            channels.append(cv2.add(channel, change[:height, :width], dtype=cv2.CV_8U))
        return replace(self, planes=(cv2.merge(channels),))


def _made_even(plane: Array) -> Array:
    rows, columns = plane.shape[0] % 2, plane.shape[1] % 2
    return cv2.copyMakeBorder(plane, 0, rows, 0, columns, cv2.BORDER_REPLICATE) if rows or columns else plane


def _resized(plane: Array, shape: tuple[int, ...], interpolation: int) -> Array:
    return plane if plane.shape == shape else cv2.resize(plane, shape[::-1], interpolation=interpolation)
