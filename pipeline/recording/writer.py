"""Encodes one video track in segments. Each has an encoder of its own, so it is the same whether or not the job was
cut short before it."""

import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

import av
from av.container import OutputContainer
from av.video.frame import PictureType
from av.video.reformatter import VideoReformatter

from desnow.pipeline.clock import RisingClock, fraction
from desnow.pipeline.compare import SideBySide, filled
from desnow.pipeline.containers import ROTATING_FORMATS, can_change_size, has_fixed_rate, holds_aspect
from desnow.pipeline.encoder import Budget, Encoding, add_video_stream, default_codec
from desnow.pipeline.frames import Packet
from desnow.pipeline.hdr import hdr_losses
from desnow.pipeline.recording.checkpoint import Boundary
from desnow.pipeline.recording.reader import TrackFrame, VideoReader
from desnow.pipeline.recording.workspace import Journal
from desnow.pipeline.snow import write_mask

UPRIGHT = [1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30]
NVENC_SEGMENT_FRAMES = 2400  # it is ten times as fast, and slow to start


@dataclass(frozen=True)
class Writing:
    encoding: Encoding
    compare: bool = False
    keep_size: bool = False
    """Hold the output near the input's size, unless a CRF was given."""
    weights: str = ""
    masks: Path | None = None


class VideoWriter:
    def __init__(
        self,
        container: OutputContainer,
        reader: VideoReader,
        writing: Writing,
        journal: Journal | None,
        origin_s: Fraction,
        start_s: Fraction | None,
    ) -> None:
        """`origin_s` is the source's time that becomes zero, and frames before `start_s` are left out."""
        assert reader.traits
        self._container, self._traits, self._journal, self._start_s = container, reader.traits, journal, start_s
        first = reader.traits.first_frame
        self._side_by_side = SideBySide(reader.traits.display_matrix) if writing.compare else None
        self.size = self._side_by_side.size(first) if self._side_by_side else (first.width, first.height)
        codec = writing.encoding.codec or default_codec(container, first, self.size, writing.encoding)
        self._writing = replace(writing, encoding=replace(writing.encoding, codec=codec))
        self._budget = reader.budget
        self._stream = self._add_stream(container, self.size)  # only its header is used
        self._stream.disposition = reader.stream.disposition
        header = self._stream.codec_context
        self.codec, self._time_base = header.name, fraction(header.time_base or 1)
        if self.codec.endswith("_nvenc"):
            reader.segment_frames = NVENC_SEGMENT_FRAMES
        self._clock, self._reformatter = RisingClock(self._time_base, origin_s), VideoReformatter()
        self._segment: av.VideoStream | None = None
        self._last_dts: int | None = None
        self._header_has_changed = False
        self._notes = dict.fromkeys(self._notes_at_start())
        self.frames = self.resumed_frames = 0
        self.amounts = journal.amounts() if journal else []
        self._replay: Iterator[Packet] = iter(())
        if journal and (checkpoint := journal.checkpoint):
            reader.resume_at(checkpoint.bookmark)
            self._replay, self._header_has_changed = journal.replay(), True
            self._clock.state, self._notes = checkpoint.clock, dict.fromkeys(checkpoint.notes)
            self.frames = self.resumed_frames = checkpoint.frames_written

    def write(self, _: Packet) -> None:
        """A packet of the input that was done in an earlier run. One of that run's goes out in its place, which keeps
        the tracks interleaved."""
        if (packet := next(self._replay, None)) is not None:
            self._mux(packet)

    def write_frame(self, frame: TrackFrame) -> None:
        for packet in self._replay:
            self._mux(packet)
        if frame.boundary:
            self._begin(frame.boundary)
        decoded = frame.video
        assert decoded.pts is not None
        time_s = decoded.pts * self._traits.time_base
        if self._start_s is not None and time_s < self._start_s:
            return
        duration = round(decoded.duration * self._traits.time_base / self._time_base)
        video = self._in_encoder_format(filled(frame, self._side_by_side))
        video.pts, video.duration = self._placed(round(time_s / self._time_base), duration), duration
        video.time_base, video.pict_type = self._time_base, PictureType.NONE
        assert self._segment
        self._emit(self._segment.encode(video))
        if self._writing.masks:
            write_mask(self._writing.masks / f"{self.frames:06}.png", frame.picture)
        if snow := frame.picture.snow:
            self.amounts.append(snow.amount)
        self.frames += 1

    def flush(self) -> None:
        if self._segment:
            self._emit(self._segment.encode(None))
        self.close()

    def close(self) -> None:
        segment, self._segment = self._segment, None
        if segment:
            with suppress(av.FFmpegError):
                segment.container.close()

    def notes(self) -> list[str]:
        return list(self._notes)

    def _begin(self, boundary: Boundary) -> None:
        had_frames, self._budget = self._segment is not None, boundary.budget
        self.flush()
        if had_frames and self._journal:
            progress = {"frames_written": self.frames, "clock": self._clock.state, "notes": self.notes()}
            self._journal.commit(
                self.amounts,
                boundary.memories,
                bookmark=boundary.bookmark,
                remembered_by=self._writing.weights,
                **progress,
            )

    def _add_stream(self, container: OutputContainer, size: tuple[int, int]) -> av.VideoStream:
        writing = self._writing
        budget: Budget | None = self._budget.times(1 + writing.compare) if self._budget and writing.keep_size else None
        return add_video_stream(container, self._traits, size, writing.encoding, budget=budget)

    def _in_encoder_format(self, video: av.VideoFrame) -> av.VideoFrame:
        header, size = self._stream.codec_context, (video.width, video.height)
        if size != self.size and not can_change_size(self._container, header, size):
            self._notes[f"frames of another size were scaled to {self.size[0]}×{self.size[1]}"] = None
            size = self.size
        if self._segment and (self._segment.codec_context.width, self._segment.codec_context.height) != size:
            self.flush()
        if not self._segment:  # its container is never written to, but asks the encoder for what ours needs
            self._segment = self._add_stream(av.open(io.BytesIO(), "w", self._container.format.name), size)
            self._header_has_changed |= self._segment.codec_context.extradata != header.extradata
        if (video.width, video.height, video.format.name) == (*size, header.pix_fmt):
            return video
        matrix = header.colorspace if video.format.is_rgb else None
        return self._reformatter.reformat(
            video, *size, header.pix_fmt, dst_colorspace=matrix, dst_color_range=header.color_range
        )

    def _placed(self, ticks: int, duration: int) -> int:
        last = self._clock.state.last
        pts = self._clock.place(ticks, duration)
        is_uneven = self._clock.state.mended or last not in (None, pts - 1)
        if is_uneven and has_fixed_rate(self._container, self.codec):
            self._notes["the frame rate varies, but this output has one rate: H.264 in .mp4 keeps each time"] = None
        return pts

    def _emit(self, packets: Iterable[Packet]) -> None:
        assert self._segment
        encoder = self._segment.codec_context
        is_annex_b = encoder.codec.canonical_name in ("h264", "hevc")
        for packet in packets:
            if packet.is_keyframe and self._header_has_changed and is_annex_b and encoder.extradata:
                packet = _with_prefix(packet, encoder.extradata)
            packet.dts = packet.pts if packet.dts is None else packet.dts
            if self._journal:
                self._journal.append(packet)
            self._mux(packet)

    def _mux(self, packet: Packet) -> None:
        # An encoder starts its decoding times a little early, which at an uneven rate can overlap the last segment's.
        if self._last_dts is not None and packet.dts is not None:
            packet.dts = max(packet.dts, self._last_dts + 1)
        self._last_dts, packet.time_base, packet.stream = packet.dts, self._time_base, self._stream
        self._container.mux(packet)

    def _notes_at_start(self) -> Iterator[str]:
        stored, written, first = self._traits.pixel_format, self._stream.codec_context.pix_fmt, self._traits.first_frame
        if written not in (stored, stored.replace("yuvj", "yuv")):  # a "j" only marks full range, as a tag can
            yield f"pixels were converted from {stored} to {written}"
        if self._traits.display_matrix not in (None, UPRIGHT) and self._container.format.name not in ROTATING_FORMATS:
            yield "the rotation was lost, as this container cannot store it: .mp4 and .mkv can"
        if self._traits.sample_aspect_ratio not in (None, 0, 1) and not holds_aspect(
            self._container, self._stream.codec_context
        ):
            yield f"the pixels' aspect ratio of {self._traits.sample_aspect_ratio} was lost: H.264 keeps it"
        yield from hdr_losses(self.codec, first)


def _with_prefix(packet: Packet, prefix: bytes) -> Packet:
    longer: Packet = av.Packet(prefix + bytes(packet))
    longer.pts, longer.dts, longer.duration, longer.is_keyframe = packet.pts, packet.dts, packet.duration, True
    return longer
