"""Counts the frames that a damaged or cut-off file no longer has."""

from fractions import Fraction

import av
from av.container import InputContainer

from desnow.pipeline.clock import fraction
from desnow.pipeline.frames import Packet
from desnow.pipeline.recording.reader import VideoReader

CUT_OFF_S = Fraction(1, 5)
STEADY_SHARE = 0.9


class Losses:
    """Watches every packet go by, and so gives the same counts whether or not the job was resumed."""

    def __init__(self, container: InputContainer, file_bytes: int, reader: VideoReader) -> None:
        self._container, self._file_bytes, self._reader = container, file_bytes, reader
        self._end_s = Fraction(0)
        self._last_dts: int | None = None
        self._steady_steps = self._gaps = self._gap_frames = self._corrupt_packets = 0

    def see(self, packet: Packet) -> None:
        if packet.pts is not None:
            self._end_s = max(self._end_s, (packet.pts + (packet.duration or 0)) * fraction(packet.time_base))
        self._corrupt_packets += packet.is_corrupt
        if packet.stream is self._reader.stream and packet.dts is not None:
            if self._last_dts is not None:
                frames = round((packet.dts - self._last_dts) * self._reader.time_base * self._reader.fps)
                self._steady_steps += frames == 1
                self._gaps, self._gap_frames = self._gaps + (frames > 1), self._gap_frames + max(frames - 1, 0)
            self._last_dts = packet.dts

    def lost_frames(self, is_whole: bool, stop_s: Fraction | None) -> int:
        """`is_whole`: all of the file was asked for."""
        reader = self._reader
        undecoded = reader.packets - reader.hidden_packets - reader.frames if is_whole else 0
        within = max(undecoded, reader.damaged_packets) + self.frames_in_gaps() if self._is_damaged() else 0
        if is_whole and self._is_short():
            return within + max(reader.stream.frames - reader.packets, 0)
        return within + round(self.missing_s(stop_s) * reader.fps)

    def notes(self, stop_s: Fraction | None) -> list[str]:
        notes = (
            [f"the input is cut off: {missing_s:.1f} s are missing"] if (missing_s := self.missing_s(stop_s)) else []
        )
        if self.frames_in_gaps() and not self._is_damaged():  # the camera may have dropped them itself
            notes.append(f"gaps in the input, which were kept: {self._gaps}, of {self._gap_frames} frames in all")
        return notes

    def frames_in_gaps(self) -> int:
        return self._gap_frames if self._steady_steps > STEADY_SHARE * self._reader.packets else 0

    def missing_s(self, stop_s: Fraction | None) -> float:
        """Readers take a cut for the end of the file, so only the header can tell."""
        name, stream, end_s = self._container.format.name, self._reader.stream, self._end_s
        promised_s = Fraction(self._container.duration or 0, av.time_base)
        if name == "avi" and self._last_dts is not None:  # it counts frames, and its sound may be the longer
            promised_s, end_s = (count * self._reader.time_base for count in (stream.frames, self._last_dts + 1))
        elif not name.startswith(("matroska", "flv")) and not self._is_short():
            return 0
        missing_s = min(promised_s, stop_s or promised_s) - end_s
        return float(missing_s) if missing_s > max(CUT_OFF_S, 2 / self._reader.fps) else 0

    def _is_damaged(self) -> bool:
        return bool(self._corrupt_packets or self._reader.damaged_packets or self._reader.damaged_frames)

    def _is_short(self) -> bool:
        """An MP4 whose index lists frames past its end. An edit list may leave packets unread too."""
        entries = self._reader.stream.index_entries
        is_listed = "mp4" in self._container.format.name and len(entries) > 0
        return is_listed and 0 < self._file_bytes < entries[-1].pos + entries[-1].size
