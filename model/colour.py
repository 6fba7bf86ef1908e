"""Between RGB and the Y, U and V of video. All values are in 8-bit levels, and none is clipped."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from desnow.model.planes import NEUTRAL_CHROMA, Array, Planes


@dataclass(frozen=True)
class ColourCoding:
    """The default is BT.601 with limited range."""

    red_share: float = 0.299
    blue_share: float = 0.114
    full_range: bool = False

    @cached_property
    def rgb_to_yuv(self) -> Array:
        luma = np.array([self.red_share, 1 - self.red_share - self.blue_share, self.blue_share])
        blue, red = (np.eye(3)[channel] - luma for channel in (2, 0))
        spans = np.array([255, 255, 255] if self.full_range else [219, 224, 224])[:, None]
        matrix: Array = np.stack([luma, blue / blue[2] / 2, red / red[0] / 2]) * spans / 255
        return matrix

    @cached_property
    def yuv_to_rgb(self) -> Array:
        """The matrix for differences between colours."""
        return np.linalg.inv(self.rgb_to_yuv)

    @cached_property
    def black(self) -> Array:
        return np.array([0 if self.full_range else 16, NEUTRAL_CHROMA, NEUTRAL_CHROMA], np.float32)

    def to_rgb(self, luma: Array, u: Array, v: Array) -> Array:
        """H×W×3 float32, from planes at any subsampling."""
        yuv = cv2.merge([cv2.resize(plane.astype(np.float32), luma.shape[::-1]) for plane in (luma, u, v)])
        return cv2.transform(yuv, np.column_stack([self.yuv_to_rgb, -self.yuv_to_rgb @ self.black]))

    def change_in_yuv(self, change_in_rgb: Array) -> Array:
        """Both are H×W×3 float32."""
        return cv2.transform(change_in_rgb, self.rgb_to_yuv)

    def to_yuv(self, rgb: Array) -> Array:
        """H×W×3 float32, from H×W×3."""
        yuv: Array = self.change_in_yuv(rgb.astype(np.float32)) + self.black
        return yuv

    def to_planes(self, rgb: Array) -> Planes:
        """float32, from H×W×3 of even size."""
        luma, *chroma = cv2.split(self.to_yuv(rgb))
        halves = [cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for plane in chroma]
        return Planes(luma, np.stack(halves))
