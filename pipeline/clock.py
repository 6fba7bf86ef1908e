"""Timestamps that a muxer will accept."""

from fractions import Fraction
from typing import Any, NamedTuple

JUMP_S = Fraction(1, 2)
MAX_TICKS = 2**56  # only damage gives more, and sums of such times would overflow


def fraction(value: Any) -> Fraction:
    """PyAV 18 gives fractions or None, and 19 a type of its own."""
    return Fraction(value or 0)


class ClockState(NamedTuple):
    offset: int
    last: int | None = None
    expected: int = 0
    mended: int = 0


class RisingClock:
    """Passes rising timestamps on unchanged. Those that are missing or do not rise get the nearest one that does."""

    def __init__(self, time_base: Fraction, origin_s: Fraction = Fraction(0)) -> None:
        self._jump_ticks = JUMP_S / time_base
        self.state = ClockState(-round(origin_s / time_base))

    def place(self, ticks: int | None, duration_ticks: int) -> int:
        offset, last, expected, mended = self.state
        placed = expected if ticks is None or abs(ticks) > MAX_TICKS else ticks + offset
        if last is not None and placed <= last:
            mended += 1
            if last - placed > self._jump_ticks:  # recordings joined end to end: move all that follows
                offset, placed = offset + expected - placed, expected
            else:
                placed = last + 1
        self.state = ClockState(offset, placed, placed + max(duration_ticks, 1), mended)
        return placed
