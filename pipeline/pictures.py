"""Pictures in their own formats. Each can show itself to a model, and take the model's correction.

A correction is added in the picture's own format and depth, so where it is zero the pixel stays exact.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import cv2
import numpy as np

from desnow.model.colour import ColourCoding
from desnow.model.planes import NEUTRAL_CHROMA, Array, PixelFormat, Pixels, Planes, Rgb

# Models of video are trained on a wide spread of colours, so one coding serves for pictures that have none.
_VIDEO_CODING = ColourCoding()


class Snow(NamedTuple):
    amount: float
    mask: Array | None


@dataclass(frozen=True)
class Picture(ABC):
    planes: tuple[Array, ...]
    """uint8, or uint16 above 8 bits."""
    bits: int = 8
    coding: ColourCoding = _VIDEO_CODING
    snow: Snow | None = None
    """What was removed from it."""
    time_s: float | None = None

    @property
    def layout(self) -> object:
        """Equal for pictures that differ only in their pixels."""
        return self.bits, self.coding, [plane.shape for plane in self.planes]

    def turned(self, quarters: int) -> Self:
        """Clockwise."""
        codes = {1: cv2.ROTATE_90_CLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_COUNTERCLOCKWISE}
        if quarters % 4 == 0:
            return self
        return replace(self, planes=tuple(cv2.rotate(plane, codes[quarters % 4]) for plane in self.planes))

    def copy(self) -> Self:
        return replace(self, planes=tuple(plane.copy() for plane in self.planes))

    @abstractmethod
    def as_planes(self) -> Planes:
        """An odd size is rounded up to an even one."""

    @abstractmethod
    def as_rgb(self) -> Rgb: ...

    def for_model(self, pixel_format: PixelFormat) -> Pixels:
        return self.as_rgb() if pixel_format == "rgb" else self.as_planes()

    @abstractmethod
    def corrected(self, correction: Pixels) -> Self:
        """A new picture. The correction is float32, and shaped like a result of `for_model`."""

    def thumbnail(self, width: int, height: int) -> Array:
        """height × width × 3 RGB, float32."""
        small = replace(self, planes=tuple(shrunk(plane, width, height) for plane in self.planes))
        return small.as_rgb().interleaved.astype(np.float32)

    def stretched(self, gain: Array, fixed_rgb: Array) -> Self:
        """A new picture whose colours are `gain` times as far from one colour. The gain is a small, smooth map."""
        fixed, planes = self._in_own_format(fixed_rgb), list(self.planes)
        for index, colour in enumerate(fixed):
            plane, centre = planes[index], (*np.atleast_1d(colour * self.unit).tolist(), 0.0, 0.0, 0.0)[:4]
            away = cv2.subtract(plane, centre, dtype=cv2.CV_32F)  # type: ignore[call-overload]
            excess = cv2.merge([gain - 1] * np.size(colour))
            away *= cv2.resize(excess, plane.shape[1::-1])
            planes[index] = self._add(plane, away, scale=1)
        return replace(self, planes=tuple(planes))

    @abstractmethod
    def _in_own_format(self, rgb: Array) -> list[Array]:
        """A colour's value in each plane that has colour, in 8-bit levels."""

    @property
    def unit(self) -> float:
        """One 8-bit level."""
        return float(2 ** (self.bits - 8))

    def _in_levels(self, plane: Array) -> Array:
        return plane if self.bits == 8 else np.divide(plane, self.unit, dtype=np.float32)

    def _add(self, plane: Array, change: Array, scale: float) -> Array:
        if self.bits == 8:
            return cv2.add(plane, change, dtype=cv2.CV_8U)
        total = cv2.addWeighted(plane, 1, change, scale, 0, dtype=cv2.CV_16U)
        return total.clip(max=2**self.bits - 1, out=total)


@dataclass(frozen=True)
class YuvPicture(Picture):
    """Y alone; or Y, U and V at any subsampling, and perhaps alpha."""

    @classmethod
    def of(cls, planes: Planes) -> Self:
        return cls((planes.luma, *planes.chroma))

    def as_planes(self) -> Planes:
        luma = padded(self.planes[0], 2)
        half = luma.shape[0] // 2, luma.shape[1] // 2
        chroma = np.stack([_resized(plane, half, cv2.INTER_AREA) for plane in self._chroma()])
        return Planes(self._in_levels(luma), self._in_levels(chroma))

    def as_rgb(self) -> Rgb:
        return Rgb.of(self.coding.to_rgb(*map(self._in_levels, (self.planes[0], *self._chroma()))))

    def corrected(self, correction: Pixels) -> Self:
        height, width = self.planes[0].shape
        if isinstance(correction, Rgb):
            luma, *chroma = cv2.split(self.coding.change_in_yuv(cv2.merge(list(correction.rgb))))
        else:
            luma, chroma = correction.luma[:height, :width], list(correction.chroma)
        planes = [self._add(self.planes[0], luma, self.unit)]
        for plane, change in zip(self.planes[1:], chroma, strict=False):
            planes.append(self._add(plane, _resized(change, plane.shape, cv2.INTER_LINEAR), self.unit))
        return replace(self, planes=(*planes, *self.planes[3:]))

    def _chroma(self) -> tuple[Array, ...]:
        return self.planes[1:3] or (np.full((1, 1), NEUTRAL_CHROMA * self.unit, self.planes[0].dtype),) * 2

    def _in_own_format(self, rgb: Array) -> list[Array]:
        return list(self.coding.to_yuv(rgb[None, None])[0, 0, : len(self.planes)])


@dataclass(frozen=True)
class BgrPicture(Picture):
    """One array, H×W×3."""

    def as_planes(self) -> Planes:
        if self.bits > 8:
            return _VIDEO_CODING.to_planes(self._in_levels(padded(self.planes[0], 2)[..., ::-1]))
        return _planes_in(self._i420)

    @cached_property
    def _i420(self) -> Array:
        return cv2.cvtColor(padded(self.planes[0], 2), cv2.COLOR_BGR2YUV_I420)

    def as_rgb(self) -> Rgb:
        return Rgb.of(self._in_levels(self.planes[0][..., ::-1]))

    def corrected(self, correction: Pixels) -> Self:
        height, width = self.planes[0].shape[:2]
        if isinstance(correction, Planes) and self.bits == 8:
            return self._corrected_through_i420(correction)
        channels = []
        for index, channel in enumerate(cv2.split(self.planes[0])):
            change = _channel_of(correction, 2 - index)[:height, :width]
            channels.append(self._add(channel, change, self.unit))
        return replace(self, planes=(cv2.merge(channels),))

    def _corrected_through_i420(self, correction: Planes) -> Self:
        """Adds the difference between two conversions, which all stay in 8 bits and so take a third of the time."""
        changed, (height, width) = np.empty_like(self._i420), self.planes[0].shape[:2]
        for total, plane, change in zip(
            *map(_each_plane, (_planes_in(changed), self.as_planes(), correction)), strict=True
        ):
            cv2.add(plane, change, total, dtype=cv2.CV_8U)
        before, after = (cv2.cvtColor(each, cv2.COLOR_YUV2BGR_I420)[:height, :width] for each in (self._i420, changed))
        result = cv2.subtract(before, after)
        cv2.subtract(after, before, after)
        cv2.subtract(self.planes[0], result, result)
        return replace(self, planes=(cv2.add(result, after, result),))

    def _in_own_format(self, rgb: Array) -> list[Array]:
        return [rgb[::-1]]


def shrunk(plane: Array, width: int, height: int, samples: int = 4) -> Array:
    """Each pixel is the mean of samples × samples others, which costs the same for a picture of any size."""
    sampled = cv2.resize(plane, (samples * width, samples * height), interpolation=cv2.INTER_NEAREST)
    return cv2.resize(sampled, (width, height), interpolation=cv2.INTER_AREA)


def _planes_in(i420: Array) -> Planes:
    height, width = len(i420) * 2 // 3, i420.shape[1]
    return Planes(i420[:height], i420[height:].reshape(2, height // 2, width // 2))


def _each_plane(planes: Planes) -> tuple[Array, ...]:
    return planes.luma, *planes.chroma


def _channel_of(correction: Pixels, rgb_index: int) -> Array:
    if isinstance(correction, Rgb):
        channel: Array = correction.rgb[rgb_index]
        return channel
    (per_y, per_u, per_v), (u, v) = _VIDEO_CODING.yuv_to_rgb[rgb_index].tolist(), correction.chroma
    colour = _resized(cv2.addWeighted(u, per_u, v, per_v, 0), correction.luma.shape, cv2.INTER_NEAREST)
    return cv2.scaleAdd(correction.luma, per_y, colour, dst=colour)


def padded(plane: Array, multiple: int) -> Array:
    rows, columns = -plane.shape[0] % multiple, -plane.shape[1] % multiple
    return cv2.copyMakeBorder(plane, 0, rows, 0, columns, cv2.BORDER_REPLICATE) if rows or columns else plane


def _resized(plane: Array, shape: tuple[int, ...], interpolation: int) -> Array:
    return plane if plane.shape == shape else cv2.resize(plane, shape[::-1], interpolation=interpolation)
