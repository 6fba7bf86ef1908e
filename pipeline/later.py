"""Results that wait for later frames, and how they keep their place in a stream."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")
U = TypeVar("U")

MOST_HELD_PICTURES = 64
PACKET_WEIGHT = 1 / 128


@dataclass(frozen=True)
class Later(Generic[T]):
    is_ready: Callable[[], bool]
    result: Callable[[], T]
    """Call it once, on the thread that made it. If it is not ready, it does without the later frames."""

    @staticmethod
    def of(value: "U | Later[U]") -> "Later[U]":
        return value if isinstance(value, Later) else Later(lambda: True, lambda: value)

    def then(self, function: Callable[[T], U]) -> "Later[U]":
        return Later(self.is_ready, lambda: function(self.result()))


def in_turn(
    items: Iterable[U], begin: Callable[[U], Later[T]], weigh: Callable[[U], float] = lambda _: 1
) -> Iterator[T]:
    """Like `map`. Items queue behind one that is not ready, but not without limit: its track or topic may have ended.

    `weigh` gives an item's size, in pictures.
    """
    held, load = deque[tuple[Later[T], float]](), 0.0
    for item in items:
        held.append((begin(item), weigh(item)))
        load += held[-1][1]
        while held and (held[0][0].is_ready() or load > MOST_HELD_PICTURES):
            later, weight = held.popleft()
            load -= weight
            yield later.result()
    for later, _ in held:
        yield later.result()
