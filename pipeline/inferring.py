"""The infer stage: which frames the model is shown, and which frame each of its results belongs to."""

import math
from collections import deque
from dataclasses import dataclass, replace
from typing import Any, Generic

import numpy as np

from desnow.model.descriptor import Descriptor
from desnow.model.planes import Memory
from desnow.pipeline.backends.interface import P, Session
from desnow.pipeline.later import Later

GLANCE_EVERY_S = 0.18  # under a fifth of a second, so that jitter at 5 fps skips no frame
DROWSY_S = 1


@dataclass(frozen=True)
class Work(Generic[P]):
    picture: P
    session: Session
    starts_scene: bool
    payload: Any
    """What the session's last step returned. None if there is nothing to change."""


class Inferrer:
    """Once it has not snowed for a while, the model sleeps: it glances at a few frames a second, until it sees snow.
    It never sleeps through a picture that has no time."""

    def __init__(self, descriptor: Descriptor) -> None:
        self._waking_share, self.look_ahead = descriptor.waking_share, descriptor.look_ahead
        self._roused_s = self._glanced_s = math.nan

    def __call__(self, work: Work[P]) -> Later[Work[P]]:
        now_s = math.nan if work.picture.time_s is None else work.picture.time_s
        if work.starts_scene:
            self._roused_s = now_s
        is_asleep = self._waking_share and abs(now_s - self._roused_s) > DROWSY_S
        if is_asleep and 0 < now_s - self._glanced_s < GLANCE_EVERY_S:
            return Later.of(replace(work, payload=None))
        inferred, self._glanced_s = work.session.infer(work.payload, work.starts_scene), now_s
        if self._waking_share and not math.isnan(now_s) and work.session.snowfall() <= self._waking_share:
            return Later.of(replace(work, payload=None))
        self._roused_s = now_s
        return Later.of(replace(work, payload=inferred))

    def remember(self, work: Work[P]) -> Memory:
        sleep = {"sleep_s": np.array([self._roused_s, self._glanced_s])}
        return {} if work.starts_scene else work.session.history() | sleep

    def recall(self, work: Work[P], memory: Memory) -> None:
        work.session.restore(memory)
        self._roused_s, self._glanced_s = memory.get("sleep_s", (math.nan, math.nan))


class InferrerAhead(Inferrer):
    """For a model that answers each frame with the result of an earlier one."""

    def __init__(self, descriptor: Descriptor) -> None:
        super().__init__(descriptor)
        # For each of the frames that the model holds, where its result goes. Nobody reads some of these lists.
        self._places: deque[list[Any]] = deque([] for _ in range(descriptor.look_ahead))
        self._unanswered: Work[Any] | None = None

    def __call__(self, work: Work[P]) -> Later[Work[P]]:
        if work.starts_scene:
            self._answer_all()
        place: list[Any] = []
        self._show(work.session, work.payload, work.starts_scene, place)
        self._unanswered = work

        def result() -> Work[P]:
            if not place:
                self._answer_all()
            return replace(work, payload=place[0])

        return Later(lambda: bool(place), result)

    def _show(self, session: Session, tiled: Any, starts_scene: bool, place: list[Any]) -> None:
        self._places.append(place)
        self._places.popleft().append(session.infer(tiled, starts_scene))

    def _answer_all(self) -> None:
        """The last frame is repeated in place of later ones. The model then forgets that, in case more do come."""
        if last := self._unanswered:
            session, history, self._unanswered = last.session, last.session.history(), None
            for _ in range(len(self._places)):
                self._show(session, session.tile(last.picture), False, [])
            session.restore(history)


def inferrer_for(descriptor: Descriptor) -> Inferrer:
    return InferrerAhead(descriptor) if descriptor.look_ahead else Inferrer(descriptor)
