"""What desnow is timed against, and a clip to time it on."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import av
import av.filter

from desnow.model.errors import DesnowError
from desnow.model.simulator.samples import FPS, snowy_texture
from desnow.model.simulator.shots import Shot
from desnow.pipeline.clips import video_frame
from desnow.pipeline.demuxing import file_url
from desnow.pipeline.encoder import Encoding
from desnow.pipeline.frames import Frame
from desnow.pipeline.recording.reader import TrackFrame
from desnow.pipeline.recording.sink import FileSink
from desnow.pipeline.recording.source import FileSource, Item
from desnow.pipeline.recording.writer import Writing
from desnow.pipeline.threads import run_stages

SIMULATED_FRAMES = 30


class Stopwatch:
    """Starts at the first frame written. On a GPU, starting up can take longer than a short clip does."""

    def __init__(self) -> None:
        self._frames, self._started = 0, 0.0

    def count(self, *_: object) -> None:
        self._frames, self._started = self._frames + 1, self._started or time.perf_counter()

    def fps(self) -> float:
        return max(self._frames - 1, 0) / (time.perf_counter() - self._started)


def filter_fps(source_path: Path, target: Path, encoding: Encoding, name: str, arguments: str | None = None) -> float:
    """Time one of FFmpeg's filters between the pipeline's own decode and encode stages."""
    stopwatch = Stopwatch()

    def apply(items: Iterator[Item]) -> Iterator[Item]:
        graph, first = av.filter.Graph(), source.traits.first_frame
        entry = graph.add_buffer(None, first.width, first.height, first.format, time_base=first.time_base)
        graph.link_nodes(entry, graph.add(name, arguments), graph.add("buffersink")).configure()
        for item in items:
            if not isinstance(item, TrackFrame):
                yield item
                continue
            graph.vpush(item.video)
            with suppress(av.BlockingIOError):
                while True:
                    frame = Frame.of(graph.vpull())
                    yield TrackFrame(frame.picture, frame.video, item.track, item.boundary)

    with (
        FileSource(source_path, use_gpu=True) as source,
        FileSink(target, source, Writing(encoding, keep_size=True), name) as sink,
    ):
        run_stages({"decode": lambda _: source, "filter": apply, "encode": sink}, stopwatch.count)
    return stopwatch.fps()


def write_snowy_clip(path: Path, width: int, height: int, frames: int) -> None:
    """Simulated snow over a texture. One second is simulated, then repeated."""
    if width % 2 or height % 2:
        raise DesnowError(f"a simulated clip's width and height are even: {width}×{height} is not")
    pictures = snowy_texture(width, height, min(frames, SIMULATED_FRAMES), Shot())
    with av.open(file_url(path), "w") as container:
        stream = container.add_stream("libx264", FPS, {"preset": "veryfast", "crf": "20"}, width=width, height=height)
        for number in range(frames):
            container.mux(stream.encode(video_frame(pictures[number % len(pictures)], number)))
        container.mux(stream.encode(None))
