"""The three middle stages, for one stream of pictures: tile, infer and stitch."""

from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from desnow.model.descriptor import Descriptor
from desnow.model.planes import Planes
from desnow.pipeline.backends.interface import Backend, Session
from desnow.pipeline.cuts import CutDetector
from desnow.pipeline.pictures import Picture
from desnow.pipeline.tiling import Tiling

P = TypeVar("P", bound=Picture)


@dataclass(frozen=True)
class Tiled(Generic[P]):
    picture: P
    tiling: Tiling
    tiles: list[Planes]
    """The picture's tiles on the way to the model, and their corrections on the way back."""
    starts_scene: bool


class Tiler:
    def __init__(self, descriptor: Descriptor, tile_px: int | None) -> None:
        self._descriptor, self._tile_px = descriptor, tile_px
        self._tiling: Tiling | None = None
        self._cuts: CutDetector | None = None

    def reset(self) -> None:
        self._cuts = None

    def __call__(self, picture: P) -> Tiled[P]:
        planes = picture.for_model()
        if self._tiling is None or self._tiling.frame_shape != planes.luma.shape:
            height, width = planes.luma.shape
            self._tiling = Tiling(height, width, self._descriptor, self._tile_px)
            self.reset()
        if self._cuts is None:
            self._cuts, starts_scene = CutDetector(planes.luma), True
        else:
            starts_scene = self._cuts.is_cut(planes.luma)
        return Tiled(picture, self._tiling, self._tiling.split(planes), starts_scene)


class Inferrer:
    """Holds the stream's history: one session for each tile."""

    def __init__(self, backend: Backend, strength: float) -> None:
        self._backend, self._strength = backend, strength
        self._sessions: list[Session] = []
        self._opened_for: object = None

    def __call__(self, tiled: Tiled[P]) -> Tiled[P]:
        dtype = tiled.tiles[0].luma.dtype
        if self._opened_for != (tiled.tiling, dtype):
            self._sessions.clear()
            self._sessions = [self._backend.open_session(*tiled.tiling.tile_shape, dtype) for _ in tiled.tiles]
            self._opened_for = tiled.tiling, dtype
        elif tiled.starts_scene:
            for session in self._sessions:
                session.reset()
        pairs = zip(self._sessions, tiled.tiles, strict=True)
        return replace(tiled, tiles=[session.correct(tile, self._strength) for session, tile in pairs])


def stitch(tiled: Tiled[P]) -> P:
    return tiled.picture.corrected(tiled.tiling.blend(tiled.tiles))
