"""Cuts a frame into overlapping tiles, and blends their corrections back into one."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Literal, Self

import numpy as np
import psutil

from desnow.model.descriptor import Descriptor
from desnow.model.planes import Array, Pixels, planewise
from desnow.pipeline.pictures import Picture

MEMORY_SHARE = 0.25

Overlaps = Literal["blend", "mean"]
"""`blend` fades each tile out towards its edges; `mean` weighs them alike, as SnowFormer's authors do."""

Padding = Literal["reflect", "edge"]


class Tiling:
    """Tiles of one size that cover a frame. They may reach past its right and bottom edges."""

    def __init__(
        self, height: int, width: int, descriptor: Descriptor, tile_px: int | None, overlaps: Overlaps = "blend"
    ) -> None:
        self.frame_shape = height, width
        tile_px = tile_px or descriptor.tile_px
        if tile_px is None:
            affordable_px = int(psutil.virtual_memory().total * MEMORY_SHARE) // descriptor.bytes_per_pixel
            tile_px = max(height, width) if height * width <= affordable_px else math.isqrt(affordable_px)
        lay_out = _full_tiles if descriptor.tile_px else _fewest_pixels
        padding: Padding = "reflect" if descriptor.tile_px else "edge"
        self.rows, self.columns = (
            Axis(side, *lay_out(side, tile_px, descriptor), overlaps, padding) for side in self.frame_shape
        )
        self.tile_shape = self.rows.tile_px, self.columns.tile_px
        self._corners = list(product(self.rows.starts, self.columns.starts))
        self.count = len(self._corners)

    @classmethod
    def of(cls, picture: Picture, descriptor: Descriptor, tile_px: int | None, overlaps: Overlaps = "blend") -> Self:
        return cls(*descriptor.seen_size(*picture.planes[0].shape[:2]), descriptor, tile_px, overlaps)

    def split(self, frame: Pixels) -> list[Pixels]:
        return [planewise(lambda plane, at=corner: self._cut(plane, at), frame) for corner in self._corners]

    def blend(self, tiles: list[Pixels]) -> Pixels:
        return planewise(self._sum, *tiles)

    def _cut(self, plane: Array, corner: tuple[int, int]) -> Array:
        step = self.frame_shape[1] // plane.shape[-1]
        top, left, rows, columns = (value // step for value in (*corner, *self.tile_shape))
        part = plane[..., top : top + rows, left : left + columns]
        missing = np.subtract((*part.shape[:-2], rows, columns), part.shape)
        return np.ascontiguousarray(np.pad(part, [(0, count) for count in missing], self.rows.padding))

    def _sum(self, *tiles: Array) -> Array:
        *channels, rows, columns = tiles[0].shape
        total, step = tiles[0], self.tile_shape[0] // rows
        if len(tiles) > 1:
            total = np.zeros((*channels, self.rows.covered // step, self.columns.covered // step), np.float32)
            weights = product(self.rows.weights, self.columns.weights)
            for tile, (top, left), (down, across) in zip(tiles, self._corners, weights, strict=True):
                region = total[..., top // step : top // step + rows, left // step : left // step + columns]
                region += tile * down[::step, None] * across[::step]
        return total[..., : self.frame_shape[0] // step, : self.frame_shape[1] // step]


@dataclass(frozen=True)
class Axis:
    length: int
    tile_px: int
    starts: list[int]
    overlaps: Overlaps
    padding: Padding

    @property
    def covered(self) -> int:
        return self.starts[-1] + self.tile_px

    @cached_property
    def weights(self) -> list[Array]:
        """Each tile's share at each of its pixels. They sum to 1."""
        centres = np.arange(self.tile_px, dtype=np.float32) + 0.5
        window = np.minimum(centres, centres[::-1]) ** (2 if self.overlaps == "blend" else 0)
        total = np.zeros(self.covered, np.float32)
        for start in self.starts:
            total[start : start + self.tile_px] += window
        return [window / total[start : start + self.tile_px] for start in self.starts]


def _fewest_pixels(length: int, largest_tile_px: int, descriptor: Descriptor) -> tuple[int, list[int]]:
    """As few tiles as will do along one direction, each as small as it can be, all on the model's own grid."""
    grid = descriptor.size_multiple
    cells = math.ceil(length / grid)
    largest = cells if largest_tile_px >= length else max(largest_tile_px // grid, 2)
    overlap = min(math.ceil(descriptor.overlap_px / grid), largest // 2)
    count = math.ceil((cells - overlap) / (largest - overlap))
    tile = math.ceil((cells + (count - 1) * overlap) / count)
    return tile * grid, [grid * round(start) for start in np.linspace(0, cells - tile, count)]


def _full_tiles(length: int, tile_px: int, descriptor: Descriptor) -> tuple[int, list[int]]:
    """SnowFormer's authors' layout: a fixed stride, and a last tile flush with the edge."""
    grid = descriptor.size_multiple
    tile_px = grid * min(tile_px // grid, math.ceil(length / grid))
    last = max(length - tile_px, 0)
    return tile_px, [*range(0, last, tile_px - descriptor.overlap_px), last]
