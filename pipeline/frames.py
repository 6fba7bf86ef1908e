"""A decoded frame, and the passage between FFmpeg's frames and our pictures."""

from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import av
import numpy as np
from av.codec import find_best_pix_fmt_of_list
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange

from desnow.model.colour import ColourCoding
from desnow.model.planes import Array
from desnow.pipeline.pictures import BgrPicture, Picture, YuvPicture

Packet: TypeAlias = "av.Packet[Any]"

COLOUR_TAGS = ("colorspace", "color_range", "color_primaries", "color_trc")
_DEPTHS = ("", "10le", "12le", "16le")
PLANAR_FORMATS = [f"{layout}{depth}" for layout in ("yuv420p", "yuv422p", "yuv444p", "gray") for depth in _DEPTHS]
_YUV_FORMATS = [
    *PLANAR_FORMATS,
    *("yuvj420p", "yuvj422p", "yuvj444p", "yuv410p", "yuv411p", "yuv440p", "yuva420p", "yuva444p", "yuva444p10le"),
]
# By FFmpeg's numbers for BT.709 and BT.2020. As in FFmpeg, a frame with no tag is BT.601.
_RED_AND_BLUE_SHARES = {1: (0.2126, 0.0722), 9: (0.2627, 0.0593), 10: (0.2627, 0.0593)}


@dataclass(frozen=True)
class Frame:
    picture: Picture
    video: av.VideoFrame
    """The frame as it was decoded. It holds the time, the pixel format and the colour tags."""

    @classmethod
    def of(cls, video: av.VideoFrame) -> "Frame":
        """The picture shares the frame's memory, which is first made its own: a decoder may still refer to it."""
        video = video.reformat(format=_picture_format(video.format.name))
        video.make_writable()
        planes, bits = plane_arrays(video), video.format.components[0].bits
        time_s = video.time if video.time_base else None
        if video.format.is_rgb:
            return cls(BgrPicture((planes[0],), bits, time_s=time_s), video)
        return cls(YuvPicture(planes, bits, _coding(video), time_s=time_s), video)


def fill(video: av.VideoFrame, planes: tuple[Array, ...]) -> None:
    """Copy a picture's planes into a writable frame of the same format."""
    for target, plane in zip(plane_arrays(video), planes, strict=True):
        target[...] = plane[: target.shape[0], : target.shape[1]]


def nearest_format(candidates: list[str], name: str) -> str:
    if name in candidates:
        return name
    has_alpha = any(component.is_alpha for component in av.VideoFormat(name).components)
    nearest, _ = find_best_pix_fmt_of_list(candidates, name, has_alpha)
    assert nearest is not None
    return nearest.name


def _coding(video: av.VideoFrame) -> ColourCoding:
    full_range = video.color_range == ColorRange.JPEG or video.format.name.startswith("yuvj")
    return ColourCoding(*_RED_AND_BLUE_SHARES.get(video.colorspace, (0.299, 0.114)), full_range)


@cache
def _picture_format(name: str) -> str:
    pixels = av.VideoFormat(name)
    if pixels.is_rgb or pixels.has_palette:
        return "bgr48le" if max(part.bits for part in pixels.components) > 8 else "bgr24"
    return nearest_format(_YUV_FORMATS, name)


def plane_arrays(video: av.VideoFrame) -> tuple[Array, ...]:
    dtype = np.dtype(np.uint8 if video.format.components[0].bits == 8 else np.uint16)

    def view(plane: VideoPlane) -> Array:
        rows: Array = np.frombuffer(memoryview(plane), dtype).reshape(plane.height, -1)
        if video.format.is_rgb:
            return rows[:, : 3 * plane.width].reshape(plane.height, plane.width, 3)
        return rows[:, : plane.width]

    return tuple(view(plane) for plane in video.planes)
