"""The model's stage for a camera. Frames never wait for a model that is loading, or that has failed."""

import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from threading import Lock

import numpy as np

from desnow.model.errors import DesnowError, first_line
from desnow.pipeline.desnowing import Stream
from desnow.pipeline.later import Later
from desnow.pipeline.live.status import Status
from desnow.pipeline.pictures import Picture
from desnow.pipeline.threads import in_background

FAILURE = "passing frames through, as the model failed: {}"
RETRY_S = 30
TIMED_FRAMES = 10

_warming_up = Lock()  # one at a time, so that cameras which start together leave the others a core

NewStream = Callable[[], Stream]
"""It may take minutes."""


class LiveCleaner:
    def __init__(self, new_stream: NewStream, status: Status) -> None:
        self._new_stream, self._status = new_stream, status
        self._stream: Future[Stream] | None = None
        self._layout: object = None
        self._retry_at_s, self._first_times_s = 0.0, list[float]()

    def __call__(self, picture: Picture, can_wait: bool) -> Later[Picture]:
        status = self._status
        if picture.time_s is not None and len(self._first_times_s) < TIMED_FRAMES:
            self._first_times_s.append(picture.time_s)
        if picture.layout != self._layout and (self._stream is None or self._stream.done()):
            self._stream = None
        if self._stream is None and time.monotonic() >= self._retry_at_s:
            if status.parts["model"][0] != "failed":
                status.report("model", "starting", "passing frames through while the model loads")
            self._stream, self._layout = in_background(partial(self._warmed_up, picture.copy())), picture.layout
        if self._stream and can_wait:
            wait([self._stream])
        if self._stream and self._stream.done():
            try:
                return self._begin(self._stream, picture, can_wait)
            except Exception as error:  # whatever a runtime raises, the camera goes on
                self._fail(error, can_wait)
        return Later.of(self._passed_through(picture))

    def _fail(self, error: Exception, can_wait: bool) -> None:
        if can_wait:
            raise DesnowError(first_line(error)) from error
        self._status.report("model", "failed", FAILURE.format(first_line(error)))
        self._stream, self._retry_at_s = None, time.monotonic() + RETRY_S

    def _passed_through(self, picture: Picture) -> Picture:
        self._status.passed_through += 1
        self._status.snow_share = 0
        return picture

    def _warmed_up(self, picture: Picture) -> Stream:
        stream = self._new_stream()
        with _warming_up:
            stream(picture)
        stream.tile.reset()
        return stream

    def _begin(self, stream: Future[Stream], picture: Picture, can_wait: bool) -> Later[Picture]:
        begun, frames = stream.result().begin(picture), stream.result().infer.look_ahead
        delay = ""
        if frames and len(self._first_times_s) == TIMED_FRAMES:  # the rate that a camera states is often wrong
            step_s = float(np.median(np.diff(self._first_times_s)))
            delay = f"; looking {frames} frames ahead adds {1000 * frames * step_s:.0f} ms of delay"

        def result() -> Picture:
            try:
                cleaned = begun.result()
            except Exception as error:
                self._fail(error, can_wait)
                return self._passed_through(picture)
            self._status.snow_share = cleaned.snow.amount if cleaned.snow else 0
            self._status.report("model", "ok", f"removing snow{delay}")
            return cleaned

        return Later(
            lambda: begun.is_ready() or self._stream is not stream, result
        )  # no more frames come to an old one
