"""The three middle stages, for one stream of pictures: tile, infer and stitch.

Before an item, each can `remember` what it holds of earlier ones, and `recall` that in a later run.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from desnow.model.dehaze import THUMBNAIL_SIZE, VeilEstimator
from desnow.model.planes import Memory
from desnow.pipeline.backends.interface import P, Session
from desnow.pipeline.cuts import CutDetector
from desnow.pipeline.inferring import Inferrer, Work
from desnow.pipeline.later import Later
from desnow.pipeline.pictures import Picture
from desnow.pipeline.snow import measure_snow


class Tiler:
    """Holds the stream's session, and so its history. Pictures of another size or format get a new one."""

    def __init__(self, open_session: Callable[[Picture], Session]) -> None:
        self._open_session = open_session
        self._session: Session | None = None
        self._layout: object = None
        self._cuts = CutDetector()

    def reset(self) -> None:
        self._cuts = CutDetector()

    def __call__(self, picture: P) -> Work[P]:
        session = self.session_for(picture)
        return Work(picture, session, self.starts_scene(picture), session.tile(picture))

    def session_for(self, like: Picture) -> Session:
        if self._session is None or self._layout != like.layout:
            self._session = None  # its memory is freed before the next one takes its own
            self._session, self._layout = self._open_session(like), like.layout
        return self._session

    def starts_scene(self, picture: Picture) -> bool:
        return self._cuts.starts_scene(picture)

    def remember(self, _: Picture) -> Memory:
        return self._cuts.memory

    def recall(self, _: Picture, memory: Memory) -> None:
        self._cuts.memory = memory


class Stitcher:
    """Finishes the picture, measures its snow, then lifts as much of the veil as was asked."""

    def __init__(self, dehaze: float, with_masks: bool = False) -> None:
        self._dehaze, self._veil = dehaze, VeilEstimator()
        self.with_masks = with_masks

    def __call__(self, work: Work[P]) -> P:
        picture = work.picture if work.payload is None else work.session.stitch(work.picture, work.payload)
        picture = replace(picture, snow=measure_snow(work.picture, picture, self.with_masks))
        if not self._dehaze:
            return picture
        if work.starts_scene:
            self._veil = VeilEstimator()
        veil = self._veil.update(picture.thumbnail(*THUMBNAIL_SIZE))
        return picture.stretched(1 + self._dehaze * (1 / veil.transmission - 1), veil.airlight)

    def remember(self, _: Work[P]) -> Memory:
        return self._veil.memory

    def recall(self, _: Work[P], memory: Memory) -> None:
        self._veil.memory = memory


class Stream(NamedTuple):
    tile: Tiler
    infer: Inferrer
    stitch: Stitcher

    def begin(self, picture: P) -> Later[P]:
        """All three stages, on this thread."""
        return self.infer(self.tile(picture)).then(self.stitch)

    def __call__(self, picture: P) -> P:
        """The same at once, even if the model would rather see later frames."""
        return self.begin(picture).result()
