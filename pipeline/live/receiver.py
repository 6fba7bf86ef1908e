"""The decode stage for a camera: it connects, decodes everything, and connects again."""

import math
import threading
import time
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer

from desnow.model.errors import DesnowError
from desnow.pipeline.clock import fraction
from desnow.pipeline.demuxing import USUAL_FPS, video_streams
from desnow.pipeline.frames import Frame
from desnow.pipeline.live.address import WrongPasswordError
from desnow.pipeline.live.inputs import Input, open_input
from desnow.pipeline.live.retry import BackOff
from desnow.pipeline.live.status import Status
from desnow.pipeline.live.timeline import TIME_BASE, Timeline

SILENCE_S, LONGEST_SILENCE_S = 2, 32
UNSTAMPED_FORMATS = ("mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc")  # FFmpeg makes up 25 fps for these
# Long enough to ride out a network's clumps, or other cameras' turns at the model.
PICTURE_KEEPS_FRAMES, PICTURE_KEEPS_S = 5, (0.3, 1.0)
SOUND_KEEPS_S = 5
ONLY_SOUND_S = 10  # a camera's video can hang while its sound goes on
REMEMBERED_PACKETS = 10_000
CATCH_UP = 1.001  # or a camera whose clock runs fast would fall ever further behind


@dataclass(frozen=True)
class Feed:
    """What is known of a camera once it is connected."""

    fps: Fraction
    sample_aspect_ratio: Fraction | None
    audio_channels: int
    audio_hz: int


@dataclass(frozen=True)
class Arrival:
    content: Frame | av.AudioFrame
    """With its time on the camera's `Timeline`."""
    feed: Feed
    arrived_s: float
    keeps_s: float | None
    """How long it may wait for its turn. None: it is from a finished recording, which can wait for us."""


class Receiver:
    def __init__(
        self, source: Input, status: Status, timeline: Timeline, stopping: threading.Event, *, alone: bool, paced: bool
    ) -> None:
        """`alone`: no other camera needs the process, so a wrong password at the start ends it, as does the end of a
        finished recording.
        `paced`: a finished recording is played at its own speed."""
        self._source, self._status, self._stopping, self._alone, self._paced = source, status, stopping, alone, paced
        self._timeline, self._silence_s = timeline, float(SILENCE_S)
        self._is_finite = isinstance(source, Path)
        self._lately_read: deque[tuple[int | None, int]] = deque(maxlen=REMEMBERED_PACKETS)

    def __iter__(self) -> Iterator[Arrival]:
        status, back_off = self._status, BackOff()
        while not self._stopping.is_set():
            received = status.received
            try:
                with ExitStack() as resources:
                    container, is_finished = open_input(self._source, self._silence_s, resources)
                    # A playlist that was live and is now finished is a camera that has left.
                    self._is_finite = is_finished and self._alone and not status.received
                    yield from self._connection(container, is_finished)
                if self._is_finite:
                    return
                raise DesnowError(f"{self._source} left or went silent")
            except DesnowError as error:
                if self._is_finite or (self._alone and isinstance(error, WrongPasswordError) and not status.received):
                    raise
                status.report("input", "failed", f"{error}; trying again")
                if status.received > received:
                    back_off = BackOff()
                self._stopping.wait(back_off.after(error))

    def _connection(self, container: InputContainer, is_finished: bool) -> Iterator[Arrival]:
        video, status = video_streams(container, self._source)[0], self._status
        audio = next((stream for stream in container.streams.audio if stream.codec_context), None)
        is_stamped = container.format.name not in UNSTAMPED_FORMATS
        fps = fraction(video.codec_context.framerate or video.guessed_rate or 0) if is_stamped else 0
        channels = max(audio.codec_context.layout.nb_channels, 1) if audio else 0
        audio_hz = audio.codec_context.sample_rate if audio else 0
        aspect = fraction(video.sample_aspect_ratio) or None
        feed = Feed(Fraction(fps if 0 < fps <= 240 else USUAL_FPS), aspect, channels, audio_hz)
        is_paced = self._paced if self._is_finite else is_finished or container.format.name == "hls"
        self._timeline.break_off()
        pictures, last_s, due_s = 0, -math.inf, 0.0

        for decoded, stamp_s in self._decode(container, video, audio, may_repeat=is_paced and not self._is_finite):
            now_s = time.monotonic()
            if isinstance(decoded, av.AudioFrame):
                placed_s = self._timeline.place_sound(stamp_s, decoded.samples / decoded.sample_rate, now_s)
                if placed_s is not None:
                    decoded.time_base, decoded.pts = (
                        Fraction(1, decoded.sample_rate),
                        round(placed_s * decoded.sample_rate),
                    )
                    yield Arrival(decoded, feed, now_s, None if self._is_finite else SOUND_KEEPS_S)
                continue
            placed_s = self._timeline.place_picture(stamp_s if is_stamped or self._is_finite else None, now_s)
            decoded.time_base, decoded.pts = TIME_BASE, round(placed_s / TIME_BASE)
            if pictures:
                self._silence_s = min(max(3 * (placed_s - last_s), SILENCE_S), LONGEST_SILENCE_S)
            else:
                status.connections += 1
                status.report("input", "ok", f"reading {self._source}, {decoded.width}×{decoded.height}")
            if is_paced:
                due_s = max(due_s + (placed_s - last_s) / CATCH_UP, now_s) if pictures else now_s
                self._stopping.wait(due_s - now_s)
            keeps_s = min(max(PICTURE_KEEPS_FRAMES * (placed_s - last_s), PICTURE_KEEPS_S[0]), PICTURE_KEEPS_S[1])
            pictures, last_s = pictures + 1, placed_s
            status.received += 1
            yield Arrival(
                Frame.of(decoded), feed, time.monotonic() if is_paced else now_s, None if self._is_finite else keeps_s
            )
        if pictures < 2:  # perhaps it sends a picture only every few seconds
            self._silence_s = min(2 * self._silence_s, LONGEST_SILENCE_S)

    def _decode(
        self, container: InputContainer, video: av.VideoStream, audio: av.AudioStream | None, may_repeat: bool
    ) -> Iterator[tuple[av.VideoFrame | av.AudioFrame, float | None]]:
        """A new connection to a playlist begins with segments that were read before, which must not pass for live."""
        has_begun, is_repeat, already_read = False, False, set(self._lately_read)
        silence_s = self._silence_s  # as this connection was opened with
        last_video_s = asked_s = time.monotonic()
        try:
            for packet in container.demux(video, *filter(None, [audio])):
                now_s = time.monotonic()
                # At its first time-out FFmpeg gives the frame that it held, and would then wait as long again.
                if container.format.name == "rtsp" and now_s - asked_s >= silence_s:
                    return
                if packet.stream is video and packet.size:
                    last_video_s = now_s
                    has_begun |= packet.is_keyframe  # before one, HEVC decodes to grey
                    if may_repeat:
                        mark = packet.pts, zlib.crc32(memoryview(packet))
                        is_repeat = mark in already_read
                        self._lately_read.extend([mark] * (not is_repeat))
                elif not self._is_finite and now_s - last_video_s > self._silence_s + ONLY_SOUND_S:
                    return
                try:
                    frames = packet.decode() if has_begun else []
                except av.FFmpegError:
                    self._status.damaged += 1
                    frames = []
                for frame in frames * (not is_repeat):
                    assert isinstance(frame, av.VideoFrame | av.AudioFrame)
                    yield frame, None if frame.pts is None else frame.pts * float(packet.time_base)
                asked_s = time.monotonic()
        except av.FFmpegError as error:
            if self._is_finite:
                raise DesnowError(f"{self._source} broke off: {error.strerror}") from None
