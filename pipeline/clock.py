"""Timestamps that a muxer will accept."""

from fractions import Fraction

JUMP_S = Fraction(1, 2)


class RisingClock:
    """Passes rising timestamps on unchanged. Those that are missing or do not rise get the nearest one that does."""

    def __init__(self, time_base: Fraction, origin_s: Fraction = Fraction(0)) -> None:
        self._jump_ticks = JUMP_S / time_base
        self._offset = -round(origin_s / time_base)
        self._last: int | None = None
        self._expected = 0
        self.mended = 0

    def place(self, ticks: int | None, duration_ticks: int) -> int:
        placed = self._expected if ticks is None else ticks + self._offset
        if self._last is not None and placed <= self._last:
            self.mended += 1
            if self._last - placed > self._jump_ticks:  # recordings joined end to end: move all that follows
                self._offset += self._expected - placed
                placed = self._expected
            else:
                placed = self._last + 1
        self._last, self._expected = placed, placed + max(duration_ticks, 1)
        return placed
