"""Where a camera's packets go. The encode stage calls each in turn, so none may wait for long."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import av
from av.container import OutputContainer

from desnow.model.errors import DesnowError
from desnow.pipeline.demuxing import file_url
from desnow.pipeline.files import check_target
from desnow.pipeline.frames import Packet
from desnow.pipeline.live.address import Address, WrongPasswordError
from desnow.pipeline.live.programme import Programme
from desnow.pipeline.live.retry import BackOff
from desnow.pipeline.live.rtsp import SlowServerError, publish_rtsp
from desnow.pipeline.live.status import Status
from desnow.pipeline.threads import in_background

STDOUT = "-"
SLOW_SERVER_RETRY_S = 10
# A reader then need not wait for the next frame to know that one has ended.
_TRANSPORT_STREAM = "mpegts", {"omit_video_pes_length": "0", "pes_payload_size": "0"}
_FRAGMENTS = {"movflags": "frag_keyframe+delay_moov+default_base_moof"}
# None of these needs an index at its end, so a killed recording loses at most its last second or two.
RECORDING_FORMATS = {
    ".mkv": ("matroska", {"cluster_time_limit": "1000"}),
    ".mp4": ("mp4", _FRAGMENTS),
    ".mov": ("mov", _FRAGMENTS),
    ".ts": _TRANSPORT_STREAM,
}


class Output(ABC):
    def __init__(self) -> None:
        self._container: OutputContainer | None = None
        self._has_begun = False

    def awaits_key_frame(self, programme: Programme) -> bool:
        """Called before each picture is encoded."""
        if self._container is None:
            self._container, self._has_begun = self._open(programme), False
        return self._container is not None and not self._has_begun

    def write(self, track: int, packet: Packet) -> None:
        if self._container is None or not (self._has_begun or (track == 0 and packet.is_keyframe)):
            return
        self._has_begun, packet.stream = True, self._container.streams[track]
        try:
            self._container.mux(packet)
        except av.FFmpegError as error:
            self.close()
            self._on_failure(str(error.strerror))

    def close(self) -> None:
        container, self._container = self._container, None
        if container:
            with suppress(av.FFmpegError):
                container.close()

    @abstractmethod
    def _open(self, programme: Programme) -> OutputContainer | None:
        """None if it is not ready yet."""

    def _on_failure(self, cause: str) -> None:
        raise DesnowError(f"cannot write {self}: {cause}")


class Recording(Output):
    """A file, or stdout if there is no path. A file is made only once there is a picture for it."""

    def __init__(self, path: Path | None, overwrite: bool, status: Status) -> None:
        super().__init__()
        self._path, self._overwrite, self._status = path, overwrite, status
        if path and path.suffix.lower() not in RECORDING_FORMATS:
            raise DesnowError(f"cannot record a live stream to {path}: end the name in {', '.join(RECORDING_FORMATS)}")

    def __str__(self) -> str:
        return str(self._path or "stdout")

    def _open(self, programme: Programme) -> OutputContainer:
        url, (name, options) = "pipe:1", _TRANSPORT_STREAM
        if self._path:
            check_target(self._path, None, self._overwrite)
            self._path.touch(exist_ok=self._overwrite)  # of two runs that start together, one fails here
            url, (name, options) = file_url(self._path), RECORDING_FORMATS[self._path.suffix.lower()]
        container = av.open(url, "w", name, container_options=options)
        try:
            programme.start(container)
        except av.FFmpegError as error:
            self._on_failure(str(error.strerror))
        self._status.report("output", "ok", f"writing {self}")
        return container


class Publisher(Output):
    """Connects in the background, again and again. Meanwhile packets are let go."""

    def __init__(self, address: Address, status: Status, alone: bool) -> None:
        super().__init__()
        if not address.is_rtsp:
            raise DesnowError("a stream is published to rtsp:// or rtsps://; to serve it over HTTP, use desnow serve")
        self._address, self._status, self._may_give_up = address, status, alone
        self._attempt: Future[OutputContainer] | None = None
        self._back_off, self._was_slow, self._wait_s = BackOff(), False, 0.0

    def _open(self, programme: Programme) -> OutputContainer | None:
        if self._attempt and self._attempt.done():
            attempt, self._attempt = self._attempt, None
            try:
                container = attempt.result()
            except DesnowError as error:
                if self._may_give_up and isinstance(error, WrongPasswordError):
                    raise
                self._status.report("output", "failed", f"{error}; trying again")
                is_slow = isinstance(error, SlowServerError)
                self._wait_s = SLOW_SERVER_RETRY_S if is_slow and self._was_slow else self._back_off.after(error)
                self._was_slow |= is_slow
            else:
                self._back_off, self._was_slow, self._wait_s, self._may_give_up = BackOff(), False, 0, False
                self._status.report("output", "ok", f"publishing to {self._address}")
                return container
        self._attempt = self._attempt or in_background(partial(self._connect, programme))
        return None

    def _connect(self, programme: Programme) -> OutputContainer:
        time.sleep(self._wait_s)
        return publish_rtsp(self._address, programme.start, self._was_slow)

    def _on_failure(self, cause: str) -> None:
        self._status.report("output", "failed", f"lost {self._address}: {cause}; trying again")


class Viewer(Output):
    """MPEG-TS for one reader. `send` must not block."""

    def __init__(self, send: Callable[[bytes], None]) -> None:
        super().__init__()
        self._pipe: Any = _Pipe(send)

    def _open(self, programme: Programme) -> OutputContainer:
        name, options = _TRANSPORT_STREAM
        container: OutputContainer = av.open(self._pipe, "w", name, container_options=options)
        programme.start(container)
        return container

    def _on_failure(self, cause: str) -> None:
        """It starts again at the next picture."""


class _Pipe:
    def __init__(self, send: Callable[[bytes], None]) -> None:
        self.write = send
