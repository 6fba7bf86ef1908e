"""Cuts a frame into overlapping tiles, and blends their corrections back into one."""

import math
from functools import cached_property
from itertools import product

import cv2
import numpy as np
import psutil

from desnow.model.descriptor import Descriptor
from desnow.model.planes import Array, Planes

MEMORY_SHARE = 0.25


class Tiling:
    """Tiles of one size that cover a frame of even size. They may reach past its right and bottom edges."""

    def __init__(self, height: int, width: int, descriptor: Descriptor, tile_px: int | None) -> None:
        self.frame_shape = height, width
        if tile_px is None:
            affordable_px = int(psutil.virtual_memory().total * MEMORY_SHARE) // descriptor.bytes_per_pixel
            tile_px = max(height, width) if height * width <= affordable_px else math.isqrt(affordable_px)
        self._rows, self._columns = (_Axis(length, tile_px, descriptor) for length in self.frame_shape)
        self.tile_shape = self._rows.tile_px, self._columns.tile_px
        self._corners = list(product(self._rows.starts, self._columns.starts))

    def split(self, frame: Planes) -> list[Planes]:
        return [
            Planes(self._cut(frame.luma, corner, 1), np.stack([self._cut(plane, corner, 2) for plane in frame.chroma]))
            for corner in self._corners
        ]

    def blend(self, tiles: list[Planes]) -> Planes:
        height, width = self.frame_shape
        luma, chroma = tiles[0]
        if len(tiles) > 1:
            luma, chroma = self._sum([tile.luma for tile in tiles], 1), self._sum([tile.chroma for tile in tiles], 2)
        return Planes(luma[:height, :width], chroma[:, : height // 2, : width // 2])

    def _cut(self, plane: Array, corner: tuple[int, int], step: int) -> Array:
        top, left, rows, columns = (value // step for value in (*corner, *self.tile_shape))
        part = plane[top : top + rows, left : left + columns]
        return cv2.copyMakeBorder(part, 0, rows - part.shape[0], 0, columns - part.shape[1], cv2.BORDER_REPLICATE)

    def _sum(self, tiles: list[Array], step: int) -> Array:
        rows, columns = tiles[0].shape[-2:]
        total = np.zeros((*tiles[0].shape[:-2], self._rows.covered // step, self._columns.covered // step), np.float32)
        weights = product(self._rows.weights, self._columns.weights)
        for tile, (top, left), (down, across) in zip(tiles, self._corners, weights, strict=True):
            region = total[..., top // step : top // step + rows, left // step : left // step + columns]
            region += tile * down[::step, None] * across[::step]
        return total


class _Axis:
    """As few tiles as will do along one direction, each as small as it can be, all on the model's own grid."""

    def __init__(self, length: int, largest_tile_px: int, descriptor: Descriptor) -> None:
        grid = descriptor.size_multiple
        cells = math.ceil(length / grid)
        largest = cells if largest_tile_px >= length else max(largest_tile_px // grid, 2)
        overlap = min(math.ceil(descriptor.overlap_px / grid), largest // 2)
        count = math.ceil((cells - overlap) / (largest - overlap))
        tile = math.ceil((cells + (count - 1) * overlap) / count)
        self.tile_px, self.covered = tile * grid, cells * grid
        self.starts = [grid * round(start) for start in np.linspace(0, cells - tile, count)]

    @cached_property
    def weights(self) -> list[Array]:
        """Each tile's share at each of its pixels. They sum to 1, and fade to nothing at an edge inside the frame."""
        centres = np.arange(self.tile_px, dtype=np.float32) + 0.5
        window = np.minimum(centres, centres[::-1]) ** 2
        total = np.zeros(self.covered, np.float32)
        for start in self.starts:
            total[start : start + self.tile_px] += window
        return [window / total[start : start + self.tile_px] for start in self.starts]
