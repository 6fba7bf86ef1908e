"""One camera from input to outputs, on three threads: decode, clean and encode."""

import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from queue import SimpleQueue

from desnow.pipeline.compare import SideBySide, filled
from desnow.pipeline.frames import Frame, Packet
from desnow.pipeline.later import PACKET_WEIGHT, Later, in_turn
from desnow.pipeline.live.cleaning import LiveCleaner, NewStream
from desnow.pipeline.live.inputs import Input
from desnow.pipeline.live.outputs import Output, Recording
from desnow.pipeline.live.programme import Programme, Shaping
from desnow.pipeline.live.receiver import Arrival, Receiver
from desnow.pipeline.live.status import Status
from desnow.pipeline.live.timeline import Timeline
from desnow.pipeline.pictures import Picture
from desnow.pipeline.threads import PerishableQueue, in_background, run_stages


class Camera:
    def __init__(
        self, status: Status, source: Input, output: Output | None, new_stream: NewStream, shaping: Shaping, alone: bool
    ) -> None:
        self.status, self._shaping, self._is_stopped = status, shaping, False
        self.outputs: set[Output] = {output} if output else set()
        """Viewers may be added and removed from any thread."""
        self._new_receiver = partial(Receiver, source, status, alone=alone, paced=not isinstance(output, Recording))
        self._clean = LiveCleaner(new_stream, status)
        self._programme: Programme | None = None
        self._timeline = Timeline()
        self._end_run: Callable[[], None] = lambda: None
        self._watchers = SimpleQueue[Callable[[tuple[Picture, Picture]], object]]()
        if output is None:
            status.report("output", "ok", "served over HTTP")

    def run(self) -> None:
        """Until `stop`, or the end of a finished recording. After a failure it can be run again."""
        arrivals, ending, failures = PerishableQueue[Arrival](self._count_dropped), threading.Event(), list[Exception]()

        def end() -> None:
            ending.set()
            arrivals.close(discard=True)

        def receive() -> None:
            try:
                for arrival in self._new_receiver(self._timeline, ending):
                    if not arrivals.put(arrival, arrival.keeps_s):
                        break
            except Exception as failure:
                failures.append(failure)
            arrivals.close(discard=False)

        self._end_run = end
        if self._is_stopped:
            return
        in_background(receive)  # it may be stuck in a read at the end, so nothing waits for it
        try:
            stages = {"clean": lambda _: in_turn(arrivals, self._cleaned, _weight), "encode": self._encode}
            run_stages(stages, lambda _: None, queue_items=1, on_stop=end)
        finally:
            for output in self.outputs.copy():
                output.close()
        if failures:
            raise failures[0]

    def stop(self) -> None:
        self._is_stopped = True
        self._end_run()

    def show_next(self, watcher: Callable[[tuple[Picture, Picture]], object]) -> None:
        """Call it once, on the camera's thread, with the next picture before and after. It must not block."""
        self._watchers.put(watcher)

    def _count_dropped(self, arrival: Arrival) -> None:
        self.status.dropped += isinstance(arrival.content, Frame)

    def _cleaned(self, arrival: Arrival) -> Later[Arrival]:
        if not isinstance(frame := arrival.content, Frame):
            return Later.of(arrival)

        def shown(cleaned: Picture) -> Arrival:
            while not self._watchers.empty():
                self._watchers.get()((frame.picture.copy(), cleaned.copy()))  # the encode stage reuses their memory
            return replace(arrival, content=Frame(cleaned, frame.video))

        return self._clean(frame.picture, can_wait=arrival.keeps_s is None).then(shown)

    def _encode(self, arrivals: Iterator[Arrival]) -> tuple[()]:
        is_kept = RateLimit(self._shaping.fps)
        for arrival in arrivals:
            if not isinstance(arrival.content, Frame):
                self._write(self._programme.encode_sound(arrival.content) if self._programme else [])
            elif is_kept(arrival.content.video.time or 0):
                video = filled(arrival.content, SideBySide(None) if self._shaping.compare else None)
                self._programme = self._programme or Programme(video, arrival.feed, self._shaping)
                waiting = [output for output in self.outputs.copy() if output.awaits_key_frame(self._programme)]
                self._write(self._programme.encode_picture(video, is_awaited=bool(waiting)))
                self.status.count_sent(arrival.arrived_s)
        return ()

    def _write(self, packets: Iterable[tuple[int, Packet]]) -> None:
        for (track, packet), output in product(packets, self.outputs.copy()):
            output.write(track, packet)


def _weight(arrival: Arrival) -> float:
    return 1 if isinstance(arrival.content, Frame) else PACKET_WEIGHT


class RateLimit:
    """Keeps frames at an even rate, whatever the camera's jitter."""

    def __init__(self, fps: float | None) -> None:
        self._step_s, self._due_s = 1 / fps if fps else 0, 0.0

    def __call__(self, time_s: float) -> bool:
        if time_s < self._due_s - self._step_s / 8:
            return False
        self._due_s = max(self._due_s, time_s - self._step_s * 3 / 4) + self._step_s
        return True
