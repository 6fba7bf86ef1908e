"""One rising clock for a camera, across its jumps in time and its absences."""

from fractions import Fraction

TIME_BASE = Fraction(1, 90_000)
JUMP_S = 3
LEAST_STEP_S = 0.002  # Matroska counts milliseconds


class Timeline:
    """Keeps the camera's own steps between frames. Where they are of no use, the time that really passed stands in.
    All times are in seconds; `now_s` is from a monotonic clock."""

    def __init__(self) -> None:
        self._offset_s: float | None = None
        self._sound_offset_s: float | None = None
        self._last_s: float | None = None
        self._last_arrival_s = self._sound_end_s = 0.0

    def break_off(self) -> None:
        self._offset_s = self._sound_offset_s = None

    def place_picture(self, stamp_s: float | None, now_s: float) -> float:
        passed_s = max(now_s - self._last_arrival_s, LEAST_STEP_S)
        placed_s = 0.0 if self._last_s is None else self._last_s + passed_s
        if stamp_s is not None:
            is_usable = (
                self._offset_s is not None
                and self._last_s is not None
                and LEAST_STEP_S <= stamp_s + self._offset_s - self._last_s <= passed_s + JUMP_S
            )
            if not is_usable or self._offset_s is None:
                self._offset_s = self._sound_offset_s = placed_s - stamp_s
            placed_s = stamp_s + self._offset_s
        self._last_s, self._last_arrival_s = placed_s, now_s
        return placed_s

    def place_sound(self, stamp_s: float | None, duration_s: float, now_s: float) -> float | None:
        """None for sound that comes before the pictures, or that would overlap what was already played."""
        if self._last_s is None or self._sound_offset_s is None:
            return None
        if stamp_s is None:  # of several frames in one RTP packet, only the first has a time
            stamp_s = self._sound_end_s - self._sound_offset_s
        picture_s = self._last_s + now_s - self._last_arrival_s
        if abs(stamp_s + self._sound_offset_s - picture_s) > JUMP_S:
            self._sound_offset_s = picture_s - stamp_s
        placed_s = stamp_s + self._sound_offset_s
        if placed_s < self._sound_end_s - duration_s / 2:
            return None
        placed_s = max(placed_s, self._sound_end_s)
        self._sound_end_s = placed_s + duration_s
        return placed_s
