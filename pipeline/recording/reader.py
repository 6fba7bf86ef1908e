"""Decodes one video track: gives its frames rising times, counts what is damaged, and marks its segments."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import av
import numpy as np

from desnow.pipeline import nvidia
from desnow.pipeline.clock import RisingClock, fraction
from desnow.pipeline.demuxing import USUAL_FPS, VideoTraits
from desnow.pipeline.encoder import Budget
from desnow.pipeline.files import check_size
from desnow.pipeline.frames import Frame, Packet
from desnow.pipeline.recording.checkpoint import Anchor, Bookmark, Boundary
from desnow.pipeline.recording.workspace import CannotResumeError

SEGMENT_FRAMES = 240  # about as often as x264 would start afresh anyway
LONGEST_STEP_S = 1
REORDER_PACKETS = 64


@dataclass(frozen=True)
class TrackFrame(Frame):
    track: int = 0
    """The index of its stream in the input."""
    boundary: Boundary | None = None


class VideoReader:
    def __init__(self, stream: av.VideoStream, stored_format: str, name: object) -> None:
        self.stream, self._name, self._container_name = stream, name, stream.container.format.name
        self._decoder, self._stored_format = stream.codec_context, stored_format
        self._decoder.thread_type = "SLICE" if self._decoder.is_hwaccel else "AUTO"  # a thread holds an NVDEC surface
        self.fps = fraction(stream.guessed_rate or stream.average_rate or USUAL_FPS)
        self.time_base = fraction(stream.time_base or 1 / self.fps)
        self.segment_frames = SEGMENT_FRAMES
        self.budget: Budget | None = None
        self.frames = self.packets = self.hidden_packets = self.damaged_packets = self.damaged_frames = 0
        self.clock = RisingClock(self.time_base)
        self.traits: VideoTraits | None = None
        self.decoded_by = "software"
        self._key_bytes, self._recent_keys = 0, dict[int, int]()
        self._anchor: Anchor | None = None
        self._awaited: Bookmark | None = None
        self._awaited_anchor: Anchor | None = None

    def probe(self, packet: "Packet | None") -> None:
        """Look for the first frame. The same packets are read again afterwards."""
        for video in self._decoded(packet)[:1]:
            is_nvdec = self._decoder.is_hwaccel and video.format.name in nvidia.DECODED_FORMATS.values()
            self.decoded_by, stored = ("nvdec", self._stored_format) if is_nvdec else ("software", video.format.name)
            video.time_base, aspect = self.time_base, fraction(self.stream.sample_aspect_ratio) or None
            first, order = Frame.of(video).video, self._decoder.field_order
            self.traits = VideoTraits(first, self.fps, self.time_base, aspect, order, self.stream.metadata, stored)

    def rewind(self) -> None:
        self._decoder.flush_buffers()
        self.damaged_packets = 0

    def resume_at(self, bookmark: Bookmark) -> None:
        self._awaited, self._awaited_anchor = bookmark, bookmark.anchor

    @property
    def is_catching_up(self) -> bool:
        return self._awaited is not None

    def plan_segment(self, packets: Sequence[Packet]) -> None:
        """From the packets that come next. Ours starts with a key frame, so if they have none, the last one counts."""
        key_bytes = max((packet.size for packet in packets if packet.is_keyframe), default=0)
        self._key_bytes = key_bytes or self._key_bytes
        total_bytes = sum(packet.size for packet in packets) + (0 if key_bytes else self._key_bytes)
        steps = np.diff([packet.dts for packet in packets if packet.dts is not None]) * float(self.time_base)
        steps = steps[(steps > 0) & (steps <= LONGEST_STEP_S)]
        step_s = float(steps.mean() if len(steps) else 1 / self.fps)
        self.budget = Budget(8 * total_bytes, len(packets) * step_s, 8 * self._key_bytes)

    def read(self, packet: "Packet | None") -> Iterator[TrackFrame]:
        """None marks the end."""
        if packet is not None:
            self.packets, self.hidden_packets = self.packets + 1, self.hidden_packets + packet.is_discard
            if self._awaited_anchor and self.packets < self._awaited_anchor.packet:
                return
            if packet.is_keyframe and packet.pts is not None:
                recent = {pts: at for pts, at in self._recent_keys.items() if at > self.packets - REORDER_PACKETS}
                self._recent_keys = recent | {packet.pts: self.packets}
        for video in self._decoded(packet):
            if not self._is_done_already(video):
                yield self._numbered(video)
        if packet is None and self._awaited:
            raise CannotResumeError

    def _decoded(self, packet: "Packet | None") -> list[av.VideoFrame]:
        # Half a packet at the end of a cut-off file would take with it the good frames still inside the decoder.
        # In a transport stream the flag marks a gap within a packet, which the decoder can hide.
        if packet is None or not packet.is_corrupt or self._container_name in ("mpegts", "hls"):
            try:
                frames = self._decoder.decode(packet)
            except av.FFmpegError:
                check_size(self._name, self._decoder.coded_width, self._decoder.coded_height)
            else:
                for frame in frames:
                    check_size(self._name, frame.width, frame.height)
                return frames
        self.damaged_packets += 1
        return []

    def _is_done_already(self, video: av.VideoFrame) -> bool:
        if anchor := self._awaited_anchor:
            if video.pts != anchor.pts:
                if self.packets > anchor.packet + REORDER_PACKETS:
                    raise CannotResumeError
                return True
            self.frames, self._awaited_anchor = anchor.frame, None
        if video.key_frame and video.pts in self._recent_keys:
            self._anchor = Anchor(packet=self._recent_keys.pop(video.pts), pts=video.pts, frame=self.frames)
        if bookmark := self._awaited:
            if self.frames < bookmark.frame:
                self.frames += 1
                return True
            if video.pts != bookmark.pts:
                raise CannotResumeError
            self.clock.state, self._awaited = bookmark.clock, None
            self.damaged_packets, self.damaged_frames = bookmark.damaged_packets, bookmark.damaged_frames
        return False

    def _numbered(self, video: av.VideoFrame) -> TrackFrame:
        boundary = None
        if self.frames % self.segment_frames == 0:
            damage = {"damaged_packets": self.damaged_packets, "damaged_frames": self.damaged_frames}
            bookmark = Bookmark(frame=self.frames, pts=video.pts, anchor=self._anchor, clock=self.clock.state, **damage)
            boundary = Boundary(bookmark, self.budget)
        self.frames, self.damaged_frames = self.frames + 1, self.damaged_frames + video.is_corrupt
        video.time_base = self.time_base
        video.duration = max(video.duration, 0) or round(1 / (self.fps * self.time_base))
        # AVI stores only the order of decoding, from which FFmpeg makes up wrong times for B-frames.
        ticks = video.dts if self._container_name == "avi" else video.best_effort_timestamp
        video.pts = self.clock.place(ticks, video.duration)
        frame = Frame.of(video)
        return TrackFrame(frame.picture, frame.video, self.stream.index, boundary)
