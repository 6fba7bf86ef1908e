"""The three middle stages, for one stream of pictures: tile, infer and stitch."""

import math
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, TypeVar

import cv2
import numpy as np

from desnow.model.dehaze import THUMBNAIL_SIZE, VeilEstimator
from desnow.model.descriptor import Descriptor
from desnow.model.planes import Pixels, Rgb
from desnow.pipeline.backends.interface import Backend, Session
from desnow.pipeline.cuts import CutDetector
from desnow.pipeline.pictures import Picture
from desnow.pipeline.tiling import Overlaps, Tiling

P = TypeVar("P", bound=Picture)


@dataclass(frozen=True)
class Tiled(Generic[P]):
    picture: P
    tiling: Tiling
    tiles: list[Pixels]
    """The picture's tiles on the way to the model, and their corrections on the way back."""
    starts_scene: bool

    def blended(self) -> Pixels:
        correction = self.tiling.blend(self.tiles)
        height, width = self.picture.planes[0].shape[:2]
        if isinstance(correction, Rgb) and self.tiling.frame_shape != (height, width):
            return _resized(correction, width, height, cv2.INTER_CUBIC)
        return correction


class Tiler:
    def __init__(self, descriptor: Descriptor, tile_px: int | None, overlaps: Overlaps) -> None:
        self._descriptor, self._tile_px, self._overlaps = descriptor, tile_px, overlaps
        self._tiling: Tiling | None = None
        self._cuts: CutDetector | None = None

    def reset(self) -> None:
        self._cuts = None

    def __call__(self, picture: P) -> Tiled[P]:
        pixels = picture.for_model(self._descriptor.pixel_format)
        height, width = pixels[0].shape[-2:]
        if isinstance(pixels, Rgb) and 0 < self._descriptor.largest_side_px < max(height, width):
            factor = math.ceil(max(height, width) / self._descriptor.largest_side_px)
            height, width = math.ceil(height / factor), math.ceil(width / factor)
            pixels = _resized(pixels, width, height, cv2.INTER_AREA)
        if self._tiling is None or self._tiling.frame_shape != (height, width):
            self._tiling = Tiling(height, width, self._descriptor, self._tile_px, self._overlaps)
            self.reset()
        if self._cuts is None:
            self._cuts, starts_scene = CutDetector(pixels), True
        else:
            starts_scene = self._cuts.is_cut(pixels)
        return Tiled(picture, self._tiling, self._tiling.split(pixels), starts_scene)


class Inferrer:
    """Holds the stream's history, in a session for all its tiles."""

    def __init__(self, backend: Backend, strength: float) -> None:
        self._backend, self._strength = backend, strength
        self._session: Session | None = None
        self._opened_for: object = None

    def __call__(self, tiled: Tiled[P]) -> Tiled[P]:
        layout = len(tiled.tiles), *tiled.tiling.tile_shape, tiled.tiles[0][0].dtype
        if self._session is None or self._opened_for != layout:
            self._session = None  # its memory is freed before the next one takes its own
            self._session, self._opened_for = self._backend.open_session(*layout), layout
        elif tiled.starts_scene:
            self._session.reset()
        return replace(tiled, tiles=self._session.correct(tiled.tiles, self._strength))


class Stitcher:
    """Adds the correction to the picture, then lifts as much of the veil as was asked."""

    def __init__(self, dehaze: float) -> None:
        self._dehaze, self._veil = dehaze, VeilEstimator()

    def __call__(self, tiled: Tiled[P]) -> P:
        picture = tiled.picture.corrected(tiled.blended())
        if not self._dehaze:
            return picture
        if tiled.starts_scene:
            self._veil = VeilEstimator()
        veil = self._veil.update(picture.thumbnail(*THUMBNAIL_SIZE))
        return picture.stretched(1 + self._dehaze * (1 / veil.transmission - 1), veil.airlight)


class Stream(NamedTuple):
    tile: Tiler
    infer: Inferrer
    stitch: Stitcher

    def __call__(self, picture: P) -> P:
        """All three stages, on this thread."""
        return self.stitch(self.infer(self.tile(picture)))


def _resized(picture: Rgb, width: int, height: int, interpolation: int) -> Rgb:
    return Rgb(np.stack([cv2.resize(channel, (width, height), interpolation=interpolation) for channel in picture.rgb]))
