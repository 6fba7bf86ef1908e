"""One video file in, one out, through any stages that turn a picture into a picture."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av

from desnow.model.errors import DesnowError
from desnow.pipeline.encoder import Encoding
from desnow.pipeline.files import appearing_whole, check_target
from desnow.pipeline.frames import Frame
from desnow.pipeline.sink import FileSink
from desnow.pipeline.source import FileSource
from desnow.pipeline.threads import Stage, run_stages

Steps = Mapping[str, Callable[[Any], Any]]
"""Named functions in a chain. The first takes a picture, and the last returns one."""

OnProgress = Callable[[int, int | None], None]
"""Takes the frames done, and the frames expected if the file tells."""


@dataclass(frozen=True)
class Outcome:
    width: int
    height: int
    codec: str
    frames: int
    seconds: float
    stage_seconds: dict[str, float]
    """How long each stage was busy, rather than waiting for its neighbours."""
    notes: list[str]
    """Whatever was converted, mended or left out."""

    @property
    def fps(self) -> float:
        return self.frames / self.seconds


def run_job(
    source_path: Path,
    target: Path,
    make_steps: Callable[[FileSource], Steps],
    encoding: Encoding,
    *,
    compare: bool = False,
    overwrite: bool = False,
    on_progress: OnProgress | None = None,
) -> Outcome:
    started, frames = time.perf_counter(), 0

    def count_frame(_: None) -> None:
        nonlocal frames
        frames += 1
        if on_progress:
            on_progress(frames, expected_frames)

    with FileSource(source_path) as source:
        if source.is_still:
            raise DesnowError(f"{source_path} is a still image, not a video")
        check_target(target, source_path, overwrite)
        expected_frames = source.expected_frames
        try:
            with appearing_whole(target, overwrite) as partial, FileSink(partial, source, encoding, compare) as sink:
                middle = {name: _for_frames(step) for name, step in make_steps(source).items()}
                stage_seconds = run_stages({"decode": lambda _: source, **middle, "encode": sink}, count_frame)
        except av.FFmpegError as error:
            raise DesnowError(f"could not turn {source_path} into {target}: {error.strerror}") from error
        seconds = time.perf_counter() - started
        return Outcome(*sink.size, sink.codec, frames, seconds, stage_seconds, source.notes() + sink.notes())


def _for_frames(step: Callable[[Any], Any]) -> Stage:
    """Packets of other tracks pass by, and so keep their place among the frames."""

    def stage(items: Iterator[Any]) -> Iterator[Any]:
        return (Frame(step(item.picture), item.video) if isinstance(item, Frame) else item for item in items)

    return stage
