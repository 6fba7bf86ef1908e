"""What a camera's threads tell the page, the metrics and the log."""

import logging
import statistics
import time
from collections import deque
from typing import Any, Literal

Part = Literal["input", "model", "output"]
State = Literal["starting", "ok", "failed"]

RECENT_S = 5

log = logging.getLogger(__name__)


class Status:
    """Each counter has one thread that writes it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.parts: dict[Part, tuple[State, str]] = dict.fromkeys(("input", "model", "output"), ("starting", ""))
        self.received = self.dropped = self.sent = self.passed_through = self.damaged = self.connections = 0
        self.snow_share = 0.0
        self._recent: deque[tuple[float, float]] = deque(maxlen=120 * RECENT_S)

    def report(self, part: Part, state: State, detail: str) -> None:
        """Only a change is logged, as a camera may be away for months."""
        if self.parts[part] != (state, detail):
            self.parts[part] = state, detail
            log.log(logging.WARNING if state == "failed" else logging.INFO, "%s: %s", self.name, detail)

    def count_sent(self, arrived_s: float) -> None:
        self.sent += 1
        self._recent.append((now_s := time.monotonic(), now_s - arrived_s))

    def as_dict(self) -> dict[str, Any]:
        now_s = time.monotonic()
        recent = [sample for sample in self._recent.copy() if now_s - sample[0] < RECENT_S]
        return {
            "name": self.name,
            **{part: {"state": state, "detail": detail} for part, (state, detail) in self.parts.items()},
            "fps": (len(recent) - 1) / max(recent[-1][0] - recent[0][0], 1e-3) if len(recent) > 1 else 0.0,
            "delay_seconds": statistics.median(delay_s for _, delay_s in recent) if recent else 0.0,
            "snow_share": self.snow_share if recent else 0.0,
            "frames_received": self.received,
            "frames_dropped": self.dropped,
            "frames_sent": self.sent,
            "frames_passed_through": self.passed_through,
            "damaged_packets": self.damaged,
            "connections": self.connections,
        }
