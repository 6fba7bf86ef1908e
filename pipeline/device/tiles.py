"""A `Tiling` carried out by PyTorch."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from desnow.model.descriptor import Descriptor
from desnow.pipeline.tiling import Axis, Tiling

Runner = Callable[..., Sequence[Tensor]]
"""A network, or an engine made of one: planes, strength and state in; corrections and the next state out."""


class Tiled(nn.Module):
    """Makes a runner of tiles into one of whole frames. Planes and strength have a batch of one, and the state has
    a row for each tile. The runner gets at most `batch` tiles at a time; if that takes several calls, the state
    is advanced in place, as memory is then short."""

    def __init__(self, runner: Runner, descriptor: Descriptor, tiling: Tiling, batch: int) -> None:
        super().__init__()
        self.runner, self._count, self._batch = runner, tiling.count, batch
        self.descriptor, shapes = descriptor, descriptor.input_shapes(*tiling.tile_shape, tiling.count)
        self.state_shapes = {name: shapes[name] for name in descriptor.state}
        steps = [2 if name == "chroma" else 1 for name in descriptor.planes]
        self.planes = nn.ModuleList(_Plane(tiling, step) for step in steps)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        planes: list[_Plane] = list(self.planes)  # type: ignore[arg-type]
        strength, *state = inputs[len(planes) :]
        tiles = [plane.split(frame) for plane, frame in zip(planes, inputs, strict=False)]
        strength = strength.expand(self._count, -1, -1, -1)
        if self._count <= self._batch:
            outputs = self.runner(*tiles, strength, *state)
        else:
            outputs = [*map(torch.empty_like, tiles), *state]
            for start in range(0, self._count, self._batch):
                rows = slice(start, start + self._batch)
                results = self.runner(*(part[rows] for part in (*tiles, strength, *state)))
                for output, result in zip(outputs, results, strict=True):
                    output[rows] = result
        return *(plane.blend(tile) for plane, tile in zip(planes, outputs, strict=False)), *outputs[len(planes) :]


class _Plane(nn.Module):
    """Tiles are laid edge to edge in a mosaic, so that each direction is one gather, however many tiles there are."""

    def __init__(self, tiling: Tiling, step: int) -> None:
        super().__init__()
        self.rows, self.columns = _Direction(tiling.rows, step, 2), _Direction(tiling.columns, step, 3)
        self._grid = len(tiling.rows.starts), len(tiling.columns.starts)

    def split(self, frame: Tensor) -> Tensor:
        mosaic = self.columns.spread(self.rows.spread(frame))
        if self._grid == (1, 1):
            return mosaic
        tiles: Tensor = mosaic[0].unflatten(2, (self._grid[1], -1)).unflatten(1, (self._grid[0], -1))
        return tiles.permute(1, 3, 0, 2, 4).flatten(0, 1)

    def blend(self, tiles: Tensor) -> Tensor:
        if self._grid != (1, 1):
            tiles = tiles.unflatten(0, self._grid).permute(2, 0, 3, 1, 4).flatten(3, 4).flatten(1, 2)[None]
        return self.rows.blend(self.columns.blend(tiles))


class _Direction(nn.Module):
    sources: Tensor
    places: Tensor
    weights: Tensor

    def __init__(self, axis: Axis, step: int, dimension: int) -> None:
        super().__init__()
        length, tile = axis.length // step, axis.tile_px // step
        self._dimension, self._length, self._is_whole = dimension, length, len(axis.starts) == 1
        covered = np.concatenate([start // step + np.arange(tile) for start in axis.starts])
        padded = np.pad(np.arange(length), (0, axis.covered // step - length), axis.padding)

        # For each pixel of the frame, its places in the mosaic. Pixels under fewer tiles than others get weight 0.
        order, copies = np.argsort(covered, kind="stable"), np.bincount(covered)[:length]
        layers = np.arange(copies.max())[:, None]
        places = order[np.cumsum(copies) - copies + np.minimum(layers, copies - 1)]
        weights = np.concatenate([weight[::step] for weight in axis.weights])[places] * (layers < copies)
        self.register_buffer("sources", torch.from_numpy(padded[covered]))
        self.register_buffer("places", torch.from_numpy(places))
        self.register_buffer("weights", torch.from_numpy(weights).view(*weights.shape, *[1] * (3 - dimension)))

    def spread(self, frame: Tensor) -> Tensor:
        is_exact = self._is_whole and len(self.sources) == self._length
        return frame if is_exact else frame.index_select(self._dimension, self.sources)

    def blend(self, mosaic: Tensor) -> Tensor:
        if self._is_whole:
            return mosaic.narrow(self._dimension, 0, self._length)
        first, *others = (
            mosaic.index_select(self._dimension, self.places[layer]) * self.weights[layer].to(mosaic.dtype)
            for layer in range(len(self.places))
        )
        return sum(others, first)
