"""One file in, one out, through any stages that turn a picture into a picture."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import av
import numpy as np

from desnow.model.errors import DesnowError
from desnow.pipeline.encoder import Encoding
from desnow.pipeline.files import appearing_whole, check_target
from desnow.pipeline.frames import Frame
from desnow.pipeline.images.reading import is_image, read_image
from desnow.pipeline.images.still import FORMATS_BY_SUFFIX, as_stored
from desnow.pipeline.images.writing import encode_image, image_format
from desnow.pipeline.sink import FileSink
from desnow.pipeline.source import USUAL_FPS, FileSource
from desnow.pipeline.threads import Stage, run_stages

Steps = Mapping[str, Callable[[Any], Any]]
"""Named functions in a chain. The first takes a picture, and the last returns one."""

MakeSteps = Callable[[float], Steps]
"""Takes the frame rate."""

OnProgress = Callable[[int, int | None], None]
"""Takes the frames done, and the frames expected if the file tells."""


@dataclass(frozen=True)
class Outcome:
    width: int
    height: int
    decoder: str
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
    make_steps: MakeSteps,
    encoding: Encoding,
    *,
    compare: bool = False,
    overwrite: bool = False,
    on_progress: OnProgress | None = None,
) -> Outcome:
    if is_image(source_path):
        if encoding != Encoding():
            raise DesnowError(f"{source_path} is an image, and --codec, --preset and --crf are for video")
        return _run_on_image(source_path, target, make_steps, compare, overwrite, on_progress)
    started, frames = time.perf_counter(), 0

    def count_frame(_: None) -> None:
        nonlocal frames
        frames += 1
        if on_progress:
            on_progress(frames, expected_frames)

    with FileSource(source_path, use_gpu=True) as source:
        if source.is_still:
            raise DesnowError(
                f"{source_path} is a still image: save it as JPEG, PNG, TIFF or WebP, under a name that says so"
            )
        if target.suffix.lower() in FORMATS_BY_SUFFIX:
            raise DesnowError(
                f"cannot write video to {target}, and {source_path} is not a JPEG, PNG, TIFF or WebP image"
            )
        check_target(target, source_path, overwrite)
        expected_frames = source.expected_frames
        try:
            with appearing_whole(target, overwrite) as partial, FileSink(partial, source, encoding, compare) as sink:
                middle = {name: _for_frames(step) for name, step in make_steps(float(source.fps)).items()}
                stage_seconds = run_stages({"decode": lambda _: source, **middle, "encode": sink}, count_frame)
        except av.FFmpegError as error:
            raise DesnowError(f"could not turn {source_path} into {target}: {error.strerror}") from error
        seconds = time.perf_counter() - started
        return Outcome(
            *sink.size, source.decoder, sink.codec, frames, seconds, stage_seconds, source.notes() + sink.notes()
        )


def _run_on_image(
    source: Path, target: Path, make_steps: MakeSteps, compare: bool, overwrite: bool, on_progress: OnProgress | None
) -> Outcome:
    started, file_format = time.perf_counter(), image_format(target)
    check_target(target, source, overwrite)
    still = read_image(source)
    stage_seconds = {"decode": time.perf_counter() - started}
    picture = still.picture
    for name, step in make_steps(USUAL_FPS).items():
        step_started = time.perf_counter()
        picture = step(picture)
        stage_seconds[name] = time.perf_counter() - step_started

    step_started = time.perf_counter()
    pixels = np.hstack([still.pixels] * compare + [still.pixels_of(picture)])
    if file_format == still.format and np.array_equal(pixels, still.pixels):
        data, notes = source.read_bytes(), list[str]()
    else:
        data, notes = encode_image(replace(still, pixels=pixels), file_format)
        notes = [*still.notes, *notes]
    with appearing_whole(target, overwrite) as partial:
        partial.write_bytes(data)
        if on_progress:
            on_progress(1, 1)
    stage_seconds["encode"] = time.perf_counter() - step_started
    height, width = as_stored(pixels, still.orientation).shape[:2]
    return Outcome(
        width, height, "software", file_format.lower(), 1, time.perf_counter() - started, stage_seconds, notes
    )


def _for_frames(step: Callable[[Any], Any]) -> Stage:
    """Packets of other tracks pass by, and so keep their place among the frames."""

    def stage(items: Iterator[Any]) -> Iterator[Any]:
        return (Frame(step(item.picture), item.video) if isinstance(item, Frame) else item for item in items)

    return stage
