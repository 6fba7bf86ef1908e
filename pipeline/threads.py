"""The one module that owns threads, queues and shutdown.

A stage is a function from an iterator of items to an iterator of items, so it can be tested with no threads, can
hold items back, and is flushed when its input ends. Each runs on one thread, which keeps items in order.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

T = TypeVar("T")

Stage = Callable[[Iterator[Any]], Iterable[Any]]

QUEUE_ITEMS = 3
_END = object()


class _StoppedError(Exception):
    """Unwinds a stage when another one has failed, so that it does not take the stop for the end of its input."""


class _Queue:
    """A bounded queue that can be stopped from either end, and that times how long each end waited."""

    def __init__(self, most_items: int) -> None:
        self._most_items = most_items
        self._items: deque[Any] = deque()
        self._changed = threading.Condition()
        self._stopped = False
        self.writer_wait_s = self.reader_wait_s = 0.0

    def put(self, item: Any) -> None:
        with self._changed:
            self.writer_wait_s += self._wait_for(lambda: len(self._items) < self._most_items)
            self._items.append(item)
            self._changed.notify()

    def get(self) -> Any:
        with self._changed:
            self.reader_wait_s += self._wait_for(lambda: bool(self._items))
            self._changed.notify()
            return self._items.popleft()

    def __iter__(self) -> Iterator[Any]:
        while (item := self.get()) is not _END:
            yield item

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify_all()

    def _wait_for(self, ready: Callable[[], bool]) -> float:
        started = time.perf_counter()
        self._changed.wait_for(lambda: self._stopped or ready())
        if self._stopped:
            raise _StoppedError
        return time.perf_counter() - started


class PerishableQueue(Generic[T]):
    """From a writer that cannot wait, such as a camera. Items that have waited too long are dropped, oldest first."""

    def __init__(self, on_drop: Callable[[T], None]) -> None:
        self._on_drop, self._changed, self._is_closed = on_drop, threading.Condition(), False
        self._items: deque[tuple[T, float]] = deque()

    def put(self, item: T, keeps_s: float | None) -> bool:
        """An item that keeps for ever waits for room. Returns False once the queue is closed."""
        with self._changed:
            if keeps_s is None:
                self._changed.wait_for(lambda: self._is_closed or len(self._items) < QUEUE_ITEMS)
            if not self._is_closed:
                now_s = time.monotonic()
                for stale, _ in (each for each in self._items if each[1] < now_s):
                    self._on_drop(stale)
                self._items = deque(each for each in self._items if each[1] >= now_s)
                self._items.append((item, math.inf if keeps_s is None else now_s + keeps_s))
                self._changed.notify_all()
            return not self._is_closed

    def close(self, discard: bool) -> None:
        with self._changed:
            self._is_closed = True
            if discard:
                self._items.clear()
            self._changed.notify_all()

    def __iter__(self) -> Iterator[T]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._is_closed or self._items)
                if not self._items:
                    return
                item, _ = self._items.popleft()
                self._changed.notify_all()
            yield item


def in_background(work: Callable[[], T]) -> Future[T]:
    """Unlike an executor's thread, this one does not keep the process alive while it is stuck in a call."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as failure:
            future.set_exception(failure)

    threading.Thread(target=run, name="desnow-background", daemon=True).start()
    return future


def run_stages(
    stages: Mapping[str, Stage],
    on_item: Callable[[Any], None],
    queue_items: int = QUEUE_ITEMS,
    on_stop: Callable[[], None] = lambda: None,
) -> dict[str, float]:
    """Run a chain of stages to its end, and return the seconds for which each was busy.

    The first stage gets no input. `on_item` gets what the last one yields, on the caller's thread. A failure in any
    stage, in `on_item` or by Ctrl-C stops every thread; it is raised here once all have ended, so the caller can then
    safely close what the stages use. `on_stop` must wake a first stage that waits for something else.
    """
    queues = [_Queue(queue_items) for _ in range(len(stages) + 1)]
    queues[0].put(_END)
    failures: list[BaseException] = []
    busy_s = dict.fromkeys(stages, 0.0)

    def stop() -> None:
        on_stop()
        for queue in queues:
            queue.stop()

    def work(name: str, inbox: _Queue, outbox: _Queue) -> None:
        started = time.perf_counter()
        try:
            for item in stages[name](iter(inbox)):
                outbox.put(item)
            outbox.put(_END)
        except _StoppedError:
            pass
        except BaseException as failure:
            failures.append(failure)
            stop()
        busy_s[name] = time.perf_counter() - started - inbox.reader_wait_s - outbox.writer_wait_s

    links = zip(stages, queues, queues[1:], strict=False)
    threads = [threading.Thread(target=work, args=link, name=f"desnow-{link[0]}") for link in links]
    try:
        for thread in threads:
            thread.start()
        for item in queues[-1]:
            on_item(item)
    except _StoppedError:
        raise failures[0] from failures[0].__cause__
    finally:
        stop()
        for thread in threads:
            if thread.ident is not None:
                thread.join()
    return busy_s
