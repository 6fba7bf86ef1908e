"""The decode stage: a video file as a stream of frames, and of packets from its other tracks."""

from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path
from typing import Self, TypeAlias

import av
from av.stream import Disposition

from desnow.model.errors import DesnowError
from desnow.pipeline import nvidia
from desnow.pipeline.clock import fraction
from desnow.pipeline.demuxing import VideoTraits, open_file, video_streams
from desnow.pipeline.files import is_pipe
from desnow.pipeline.frames import Packet
from desnow.pipeline.recording.jumps import JumpMender
from desnow.pipeline.recording.losses import Losses
from desnow.pipeline.recording.reader import TrackFrame, VideoReader

Item: TypeAlias = "TrackFrame | Packet"

INDEXED, JUMPING = ("mov", "matroska", "avi"), ("mpegts", "mpeg", "hls", "flv")
MAX_AHEAD_BYTES, MAX_AHEAD_PACKETS = 128 << 20, 50_000
WARM_UP_S = 2  # the model needs some history before the first frame of a piece
INTERLEAVING_S = 2
LONGEST_S = 1e9


@dataclass(frozen=True)
class Piece:
    """In seconds from the start of the file."""

    start_s: float | None = None
    end_s: float | None = None

    def __post_init__(self) -> None:
        if not 0 <= (self.start_s or 0) < (LONGEST_S if self.end_s is None else self.end_s) <= LONGEST_S:
            raise DesnowError("start must be from 0, and before end")


class FileSource:
    """Opening decodes each video track's first frame, so a source that opens has a picture to give. Iterate once."""

    def __init__(
        self, path: Path, piece: Piece | None = None, *, use_gpu: bool = False, all_videos: bool = False
    ) -> None:
        self.path, self.piece = path, piece or Piece()
        self._ahead: deque[Packet] = deque()
        self._ahead_bytes, self._broke_off, self._mender = 0, False, JumpMender()
        with ExitStack() as on_failure:
            self.container = on_failure.enter_context(open_file(path))
            self._size = 0 if is_pipe(path) else path.stat().st_size
            videos = video_streams(self.container, path)
            formats = [video.codec_context.pix_fmt or "" for video in videos]  # with an accelerator, they read "cuda"
            accelerators = [nvidia.accelerator_for(video.codec_context) for video in videos if use_gpu]
            if use_gpu and all(accelerators) and not is_pipe(path):
                self.container.close()
                self.container = on_failure.enter_context(open_file(path, accelerators[0]))
                videos = video_streams(self.container, path)
            readers = (VideoReader(*both, path) for both in zip(videos, formats, strict=True))
            self.readers = {reader.stream.index: reader for reader in islice(readers, None if all_videos else 1)}
            self.file_start_s = Fraction(self.container.start_time or 0, av.time_base)
            self.start_s = self.file_start_s + Fraction(self.piece.start_s or 0).limit_denominator(10**6)
            self.stop_s = None if self.piece.end_s is None else self.file_start_s + Fraction(str(self.piece.end_s))
            self._seek()
            self._losses = {index: Losses(self.container, self._size, each) for index, each in self.readers.items()}
            can_jump = self.container.format.name in JUMPING
            self._packets = self._from_last_key_frames(self._mender(self._demux()) if can_jump else self._demux())
            self._probe()
            on_failure.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.container.close()

    def __iter__(self) -> Iterator[Item]:
        """While a reader catches up with a job that goes on, its packets are passed along like any others."""
        unfinished = set(self.readers)
        while self._ahead or self._read_ahead():
            packet = self._ahead[0]
            if (reader := self.readers.get(packet.stream_index)) and reader.packets % reader.segment_frames == 0:
                reader.plan_segment(self._next_packets_of(reader))
            self._ahead_bytes -= self._ahead.popleft().size
            time_s = _time_of(packet)
            if reader and packet.stream_index in unfinished:
                for frame in reader.read(packet):
                    if not self._is_after_piece(_time_of(frame.video)):
                        yield frame
                    else:
                        unfinished.discard(frame.track)
                if reader.is_catching_up:
                    yield packet
            elif not reader and self._is_in_piece(packet, time_s):
                yield packet
            if not unfinished and (time_s is None or self._is_after_piece(time_s - INTERLEAVING_S)):
                break
        for index in sorted(unfinished):
            yield from (
                each for each in self.readers[index].read(None) if not self._is_after_piece(_time_of(each.video))
            )

    def frames(self) -> Iterator[TrackFrame]:
        return (item for item in self if isinstance(item, TrackFrame))

    @property
    def main(self) -> VideoReader:
        return next(iter(self.readers.values()))

    @property
    def traits(self) -> VideoTraits:
        assert self.main.traits
        return self.main.traits

    @property
    def is_still(self) -> bool:
        is_picture = self.container.format.name.endswith(("image2", "_pipe"))
        return is_picture and not is_pipe(self.path) and self.path.suffix.lower() not in (".mjpeg", ".mjpg")

    @property
    def expected_frames(self) -> int | None:
        """From the header, so only an estimate."""
        seconds = (self.container.duration or 0) / av.time_base
        if self.piece == Piece():
            return self.main.stream.frames or round(seconds * self.main.fps) or None
        ends = (end_s for end_s in (seconds, self.piece.end_s) if end_s)
        return max(round((min(ends, default=0) - (self.piece.start_s or 0)) * self.main.fps), 0) or None

    def first_packet_of(self, index: int) -> "Packet | None":
        """Before iterating. Cover art comes first of all."""
        return next((packet for packet in self._ahead if packet.stream_index == index), None)

    def lost_frames(self) -> int:
        return sum(self._losses[index].lost_frames(self.piece == Piece(), self.stop_s) for index in self.readers)

    def notes(self) -> list[str]:
        readers = self.readers.values()
        counts = {
            "frames lost to damage": self.lost_frames(),
            "frames decoded with errors": sum(reader.damaged_frames for reader in readers),
            "jumps back in time, after which all tracks were moved on": self._mender.joins,
            "frames given new times, as theirs did not rise": sum(reader.clock.state.mended for reader in readers),
        }
        notes = [f"{what}: {count}" for what, count in counts.items() if count]
        ending = self._losses[self.main.stream.index].notes(self.stop_s)
        return notes + (ending or ["the input could not be read to its end"] * self._broke_off)

    def _seek(self) -> None:
        """Only by an index: without one a seek lands anywhere, and would miss a jump in time."""
        if (self.piece.start_s or 0) > WARM_UP_S and self.container.format.name.startswith(INDEXED) and self._size:
            with suppress(av.FFmpegError, OverflowError):  # then it is read from its start
                self.container.seek(round((self.start_s - WARM_UP_S) * av.time_base))

    def _from_last_key_frames(self, packets: Iterator[Packet]) -> Iterator[Packet]:
        """What lies before a piece is not decoded, but for each track's last group of pictures."""
        held: dict[int, list[Packet]] = {}
        for packet in packets if self.piece.start_s else ():
            time_s = _time_of(packet)
            if packet.stream_index not in self.readers:
                if (
                    self._is_in_piece(packet, time_s)
                    or self.container.streams[packet.stream_index].disposition & Disposition.attached_pic
                ):
                    yield packet
                continue
            group = held.setdefault(packet.stream_index, [])
            if time_s is None or time_s >= self.start_s - WARM_UP_S or len(group) > MAX_AHEAD_PACKETS:
                group.append(packet)
                yield from chain(*held.values())
                break
            if packet.is_keyframe:
                group.clear()
            group.append(packet)
        yield from packets

    def _probe(self) -> None:
        waiting, seen = dict(self.readers), 0
        while waiting and (seen < len(self._ahead) or (self._has_room() and self._read_ahead())):
            packet, seen = self._ahead[seen], seen + 1
            if reader := waiting.get(packet.stream_index):
                reader.probe(packet)
                if reader.traits:
                    del waiting[packet.stream_index]
        for reader in waiting.values():
            reader.probe(None)
        self.readers = {index: reader for index, reader in self.readers.items() if reader.traits}
        if not self.readers:
            if is_pipe(self.path) and "mp4" in self.container.format.name:
                raise DesnowError("this MP4 has its index at its end, so it cannot come through a pipe: give the file")
            after = f" after {self.piece.start_s:g} s" if self.piece.start_s else ""
            raise DesnowError(f"{self.path} has no frame that can be decoded{after}")
        for reader in self.readers.values():
            reader.rewind()
            reader.plan_segment(self._next_packets_of(reader))

    def _next_packets_of(self, reader: VideoReader) -> list[Packet]:
        packets = [packet for packet in self._ahead if packet.stream is reader.stream]
        while len(packets) < reader.segment_frames and self._has_room() and self._read_ahead():
            packets += [self._ahead[-1]] * (self._ahead[-1].stream is reader.stream)
        return packets[: reader.segment_frames]

    def _has_room(self) -> bool:
        is_raw = self.main.stream.codec_context.name == "rawvideo" and all(
            each.traits for each in self.readers.values()
        )
        return not is_raw and self._ahead_bytes < MAX_AHEAD_BYTES and len(self._ahead) < MAX_AHEAD_PACKETS

    def _read_ahead(self) -> bool:
        if (packet := next(self._packets, None)) is not None:
            self._ahead.append(packet)
            self._ahead_bytes += packet.size
            for losses in self._losses.values():
                losses.see(packet)
        return packet is not None

    def _demux(self) -> Iterator[Packet]:
        try:
            for packet in self.container.demux():
                if packet.size:
                    yield packet
        except av.FFmpegError as error:
            if isinstance(error, OSError) and not self._is_damage(error):
                raise DesnowError(f"cannot read {self.path}: {error.strerror}") from error
            self._broke_off = True

    def _is_damage(self, error: OSError) -> bool:
        """Demuxers give system errors for bad data too. A card that was pulled out is another matter: the job can go
        on when it is back."""
        with suppress(OSError), self.path.open("rb") as file:
            file.seek(max(self._size - 1, 0))
            return bool(file.read(1))
        return is_pipe(self.path)

    def _is_after_piece(self, time_s: Fraction | None) -> bool:
        return self.stop_s is not None and time_s is not None and time_s >= self.stop_s

    def _is_in_piece(self, packet: Packet, time_s: Fraction | None) -> bool:
        is_early = bool(self.piece.start_s) and time_s is not None and time_s < self.start_s
        return not is_early and not self._is_after_piece(time_s)


def _time_of(item: "Packet | av.VideoFrame") -> Fraction | None:
    return None if item.pts is None or not item.time_base else item.pts * fraction(item.time_base)
