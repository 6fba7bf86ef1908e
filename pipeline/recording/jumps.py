"""Mends a file's times before anything reads them, alike for all its tracks, so that they stay in step."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction

from desnow.pipeline.clock import JUMP_S, fraction
from desnow.pipeline.frames import Packet

HELD_PACKETS = 24
LEAP_S = 10


@dataclass
class _Track:
    joins: int = 0
    """How many of the file's joins it has passed."""
    recent: deque[tuple[Fraction, Packet]] = field(default_factory=lambda: deque(maxlen=2))
    """The last packets, with their decoding times as the file has them."""


class JumpMender:
    """Recordings joined end to end start their clocks again. Each is moved to where the one before it ended."""

    def __init__(self) -> None:
        self._tracks = defaultdict[int, _Track](_Track)
        self._offsets_s, self._end_s = [Fraction(0)], Fraction(0)

    @property
    def joins(self) -> int:
        return len(self._offsets_s) - 1

    def __call__(self, packets: Iterable[Packet]) -> Iterator[Packet]:
        held: deque[Packet] = deque()
        for packet in packets:
            if packet.dts is not None and packet.stream and packet.stream.type in ("video", "audio"):
                self._follow(self._tracks[packet.stream_index], packet, packet.dts * fraction(packet.time_base))
            elif packet.dts is not None:  # too sparse to tell where it jumped
                _move(packet, self._offsets_s[-1])
            held.append(packet)
            if len(held) > HELD_PACKETS:
                yield held.popleft()
        yield from held

    def _follow(self, track: _Track, packet: Packet, time_s: Fraction) -> None:
        if track.recent and time_s < track.recent[-1][0] - JUMP_S:
            (before_s, _), (last_s, last) = track.recent[0], track.recent[-1]
            if before_s < time_s < before_s + LEAP_S < last_s:  # no join: the last packet's time alone was damaged
                _move(last, (before_s + time_s) / 2 - last_s)
            else:
                if track.joins == self.joins:
                    self._offsets_s.append(self._end_s - _shown_s(packet))
                track.joins = self.joins
        _move(packet, self._offsets_s[track.joins])
        step_s = time_s - track.recent[-1][0] if track.recent else Fraction(0)
        if step_s < LEAP_S:
            duration_s = (packet.duration or 0) * fraction(packet.time_base) or max(step_s, Fraction(0))
            self._end_s = max(self._end_s, _shown_s(packet) + duration_s)
        track.recent.append((time_s, packet))


def _shown_s(packet: Packet) -> Fraction:
    return (packet.dts or 0 if packet.pts is None else packet.pts) * fraction(packet.time_base)


def _move(packet: Packet, seconds: Fraction) -> None:
    if ticks := round(seconds / fraction(packet.time_base)):
        packet.pts, packet.dts = (None if each is None else each + ticks for each in (packet.pts, packet.dts))
