"""One file in, one out, through any stages that turn a picture into a picture."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import av

from desnow.model.errors import DesnowError
from desnow.model.planes import Memory
from desnow.pipeline.containers import MULTI_VIDEO_SUFFIXES
from desnow.pipeline.demuxing import USUAL_FPS
from desnow.pipeline.encoder import Encoding
from desnow.pipeline.files import (
    check_source,
    check_target,
    is_pipe,
    put_in_place,
    writing_failures_named,
)
from desnow.pipeline.images.reading import is_image, read_image
from desnow.pipeline.images.still import FORMATS_BY_SUFFIX, as_stored
from desnow.pipeline.images.writing import image_format, write_image
from desnow.pipeline.later import PACKET_WEIGHT, Later, in_turn
from desnow.pipeline.recording import extras
from desnow.pipeline.recording.reader import TrackFrame
from desnow.pipeline.recording.sink import FileSink
from desnow.pipeline.recording.source import FileSource, Item, Piece
from desnow.pipeline.recording.tags import PIECE_MARK
from desnow.pipeline.recording.workspace import CannotResumeError, Workspace, fingerprint, workspace_for
from desnow.pipeline.recording.writer import Writing
from desnow.pipeline.snow import write_mask
from desnow.pipeline.threads import Stage, run_stages

Steps = Mapping[str, Callable[[Any], Any]]
"""Named functions in a chain. The first takes a picture, and the last returns one. Any may return a `Later`."""

MakeSteps = Callable[[float], Steps]
"""Takes the frame rate."""

OnProgress = Callable[[int, int | None], None]
"""Takes the frames done, and the frames expected if the file tells."""


@dataclass(frozen=True)
class Job:
    source: Path
    target: Path
    make_steps: MakeSteps
    """Called once for each video track."""
    writing: Writing
    mark: str
    """A tag for the output, that says what was done to it."""
    piece: Piece = field(default_factory=Piece)
    overwrite: bool = False
    settings: Mapping[str, object] | None = None
    """All that the steps' results depend on. Only a job that has them can be resumed, and its steps must be able to
    `remember` and `recall`."""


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
    lost_frames: int = 0
    resumed_frames: int = 0
    """Those of `frames` that an earlier run had done."""
    snow_amounts: list[float] = field(default_factory=list)
    """For each frame, the share of pixels that the model changed visibly."""
    topics: dict[str, list[float]] = field(default_factory=dict)
    """The same for each image topic of a bag."""

    @property
    def fps(self) -> float:
        return (self.frames - self.resumed_frames) / self.seconds


def run_job(job: Job, on_progress: OnProgress | None = None) -> Outcome:
    check_source(job.source)
    if not is_pipe(job.source) and is_image(job.source):
        if job.writing.encoding != Encoding() or job.piece != Piece() or is_pipe(job.target):
            raise DesnowError(
                f"{job.source} is an image, and --codec, --preset, --crf, --start, --end and - are for video"
            )
        return _run_on_image(job, on_progress)
    if is_pipe(job.target):
        return _run_on_video(job, None, on_progress)
    check_target(job.target, job.source, job.overwrite)
    with ExitStack() as held:
        with writing_failures_named(job.target):
            workspace = held.enter_context(workspace_for(job.target))
            check_target(job.target, job.source, job.overwrite)  # the run that held it may just have finished
            was_discarded = workspace.adopt(_identity(job))
        try:
            outcome = _run_on_video(job, workspace, on_progress)
        except CannotResumeError:
            workspace.discard_progress()
            outcome, was_discarded = _run_on_video(job, workspace, on_progress), True
        dated_like = None if is_pipe(job.source) else job.source
        beside = job.target.with_name(job.target.name + extras.SUFFIX)
        if workspace.extras.exists():
            check_target(beside, job.source, overwrite=True)
            put_in_place(workspace.extras, beside, overwrite=True, dated_like=dated_like)
        elif job.overwrite and job.target.exists() and os.path.isfile(beside):  # noqa: PTH113  (its name may be too long)
            beside.unlink()  # it is of the recording that is being replaced
        put_in_place(workspace.partial, job.target, job.overwrite, dated_like)
    outcome.notes.extend(["unfinished work on another input, or with other options, was discarded"] * was_discarded)
    return outcome


def _can_resume(job: Job) -> bool:
    return job.settings is not None and not is_pipe(job.source)


def _identity(job: Job) -> object:
    """Options at their defaults are left out, so that a release with a new one still knows the job."""
    if not _can_resume(job):
        return None
    options = {**asdict(job.writing.encoding), **asdict(job.piece), "compare": job.writing.compare or None}
    options |= {**(job.settings or {}), "masks": job.writing.masks and str(job.writing.masks.resolve())}
    return {"input": fingerprint(job.source)} | {key: value for key, value in options.items() if value is not None}


def _run_on_video(job: Job, workspace: Workspace | None, on_progress: OnProgress | None) -> Outcome:
    started, all_videos = time.perf_counter(), job.target.suffix.lower() in MULTI_VIDEO_SUFFIXES
    with FileSource(job.source, job.piece, use_gpu=True, all_videos=all_videos) as source, ExitStack() as resources:
        if source.is_still:
            raise DesnowError(
                f"{job.source} is a still image: save it as JPEG, PNG, TIFF or WebP, under a name that says so"
            )
        if job.target.suffix.lower() in FORMATS_BY_SUFFIX:
            raise DesnowError(
                f"cannot write video to {job.target}, and {job.source} is not a JPEG, PNG, TIFF or WebP image"
            )
        expected = source.expected_frames
        try:
            journals = {track: workspace.journal(track) for track in source.readers if workspace and _can_resume(job)}
            saved = extras.Extras(workspace.extras, job.target.name + extras.SUFFIX) if workspace else None
            if saved:
                resources.callback(saved.close)
            path = workspace.partial if workspace else job.target
            sink = resources.enter_context(
                FileSink(path, source, job.writing, job.mark + PIECE_MARK * (job.piece != Piece()), saved, journals.get)
            )
            memories = {
                track: journal.memories
                for track, journal in journals.items()
                if journal.checkpoint and journal.checkpoint.remembered_by == job.writing.weights
            }
            steps = {track: job.make_steps(float(reader.fps)) for track, reader in source.readers.items()}
            middle = {name: _stage(name, steps, memories, bool(journals)) for name in steps[source.main.stream.index]}
            # Snow falls downwards, and the model does 2 dB worse on a frame that lies on its side.
            stages: dict[str, Stage] = {
                "decode": lambda _: turned(source, source, 1),
                **middle,
                "encode": lambda items: sink(turned(items, source, -1)),
            }
            stage_seconds = run_stages(stages, lambda done: on_progress(done, expected) if on_progress else None)
        except (av.FFmpegError, OSError) as error:
            raise DesnowError(f"could not turn {job.source} into {job.target}: {error.strerror}") from error
        main, seconds, notes = sink.main, time.perf_counter() - started, source.notes() + sink.notes()
        return Outcome(
            *main.size,
            source.main.decoded_by,
            main.codec,
            main.frames,
            seconds,
            stage_seconds,
            notes,
            source.lost_frames(),
            main.resumed_frames,
            main.amounts,
        )


def turned(items: Iterable[Item], source: FileSource, direction: int) -> Iterator[Item]:
    for item in items:
        if isinstance(item, TrackFrame) and (traits := source.readers[item.track].traits):
            yield replace(item, picture=item.picture.turned(direction * traits.quarters_to_upright))
        else:
            yield item


def _stage(name: str, steps: Mapping[int, Any], memories: dict[int, dict[str, Memory]], is_journalled: bool) -> Stage:
    """Packets of other tracks pass by, and so keep their place among the frames."""

    def run_step(item: Any) -> Later[Any]:
        if not isinstance(item, TrackFrame):
            return Later.of(item)
        step = steps[item.track][name]
        if item.boundary and is_journalled:
            if memory := memories.get(item.track, {}).pop(name, None):
                step.recall(item.picture, memory)
            else:
                item.boundary.memories[name] = step.remember(item.picture)
        return Later.of(step(item.picture)).then(lambda picture: replace(item, picture=picture))

    def stage(items: Iterator[Any]) -> Iterator[Any]:
        return in_turn(items, run_step, lambda item: 1 if isinstance(item, TrackFrame) else PACKET_WEIGHT)

    return stage


def _run_on_image(job: Job, on_progress: OnProgress | None) -> Outcome:
    source, target, compare, overwrite = job.source, job.target, job.writing.compare, job.overwrite
    started, file_format = time.perf_counter(), image_format(target)
    check_target(target, source, overwrite)
    still = read_image(source)
    stage_seconds = {"decode": time.perf_counter() - started}
    picture = still.picture
    for name, step in job.make_steps(USUAL_FPS).items():
        step_started = time.perf_counter()
        picture = Later.of(step(picture)).result()
        stage_seconds[name] = time.perf_counter() - step_started

    step_started = time.perf_counter()
    if on_progress:
        on_progress(1, 1)
    if job.writing.masks:
        write_mask(job.writing.masks, picture)
    pixels, notes = write_image(source, still, picture, target, overwrite, compare)
    stage_seconds["encode"] = time.perf_counter() - step_started
    height, width = as_stored(pixels, still.orientation).shape[:2]
    return Outcome(
        width,
        height,
        "software",
        file_format.lower(),
        1,
        time.perf_counter() - started,
        stage_seconds,
        notes,
        snow_amounts=[picture.snow.amount] if picture.snow else [],
    )
