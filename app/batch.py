"""Does a folder's entries, in units that do not depend on each other and so can run anywhere."""

import shutil
from collections.abc import Callable, Generator
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

from desnow.folders import Entry
from desnow.model.errors import first_line
from desnow.pipeline.files import appearing_whole, check_target, writing_failures_named
from desnow.pipeline.images.sequences import by_camera
from desnow.pipeline.images.series import PRIMING_FRAMES, Filters, Frames, Image, run_series
from desnow.pipeline.images.writing import write_image
from desnow.pipeline.snow import write_mask
from desnow.treatment import Treatment

# A long sequence is done in parts, each after a run-up, so the bytes do not depend on where a run was stopped.
PART_IMAGES, RUN_UP_IMAGES = 240, 16
COPIES_AT_ONCE = 500

OnShare = Callable[[float], None]
"""Takes the share of a unit that is done."""


@dataclass(frozen=True)
class Result:
    entry: Entry
    status: str
    """The treatment's verb, or `copied`, `skipped` or `failed`."""
    details: dict[str, Any] = field(default_factory=dict)
    error: str = ""


@dataclass(frozen=True)
class Unit:
    """One video or bag; or a part of one camera's images, with those around it; or some files to copy."""

    entries: list[Entry]
    before: list[Entry] = field(default_factory=list)
    after: list[Entry] = field(default_factory=list)
    frames: Frames = "auto"

    @property
    def size(self) -> int:
        return sum(entry.size for entry in self.entries if not entry.is_done())


Finished = Generator[tuple[Unit, list[Result]], None, None]


def split_into_units(entries: list[Entry], treatment: Treatment, frames: Frames) -> list[Unit]:
    units = [Unit([entry]) for entry in entries if entry.kind == "recording"]
    images = {entry.task.source: entry for entry in entries if entry.kind == "image"}
    cameras = by_camera(images)
    lone = [images[camera[0]] for camera in cameras if len(camera) == 1]
    units += [Unit(lone[start : start + PART_IMAGES], frames="stills") for start in range(0, len(lone), PART_IMAGES)]
    for camera in (each for each in cameras if len(each) > 1):
        series, step = [images[path] for path in camera], PART_IMAGES if treatment.needs_history else len(camera)
        for start in range(0, len(series), step):
            before, end = series[max(start - RUN_UP_IMAGES, 0) : start], start + step
            context = (before, series[end : end + PRIMING_FRAMES]) if frames != "stills" else ([], [])
            units.append(Unit(series[start:end], *context, frames))
    others = [entry for entry in entries if entry.kind in ("other", "folder")]
    return units + [Unit(others[start : start + COPIES_AT_ONCE]) for start in range(0, len(others), COPIES_AT_ONCE)]


def run_unit(unit: Unit, treatment: Treatment, on_share: OnShare = lambda _: None) -> list[Result]:
    """A result for each entry. No file's trouble, of whatever kind, is the other units'."""
    results = {entry: Result(entry, "failed", error=entry.problem) for entry in unit.entries if entry.problem}
    results |= {entry: Result(entry, "skipped") for entry in unit.entries if entry not in results and entry.is_done()}
    waiting = [entry for entry in unit.entries if entry not in results]

    def attempt(entry: Entry, work: Callable[[], Result]) -> None:
        try:
            with writing_failures_named(entry.task.target):
                entry.task.target.parent.mkdir(parents=True, exist_ok=True)
            results[entry] = work()
        except Exception as error:
            results[entry] = Result(entry, "failed", error=first_line(error))
        on_share(1 - (len(unit.entries) - len(results)) / len(waiting))

    if waiting and waiting[0].kind == "image":
        by_path = {entry.task.source: entry for entry in waiting}
        try:
            _run_images(
                unit,
                set(by_path),
                treatment,
                lambda image: attempt(by_path[image.path], partial(_written, by_path[image.path], image, treatment)),
            )
        except Exception as error:
            results = {entry: Result(entry, "failed", error=first_line(error)) for entry in waiting} | results
    else:
        for entry in waiting:
            attempt(
                entry,
                partial(_copied, entry)
                if entry.kind != "recording"
                else partial(_recorded, entry, treatment, on_share),
            )
    return [results[entry] for entry in unit.entries]


def _run_images(unit: Unit, wanted: set[Any], treatment: Treatment, on_image: Callable[[Image], None]) -> None:
    task = unit.entries[0].task
    makers = (partial(treatment.new_filter, is_moving, task.name, bool(task.masks)) for is_moving in (True, False))
    paths = {
        each.task.source: each.task.name for each in (*unit.before, *unit.entries, *unit.after) if not each.problem
    }
    run_series(
        paths,
        wanted,
        unit.frames,
        treatment.labels,
        Filters(next(makers), next(makers), treatment.needs_history),
        on_image,
    )


def _written(entry: Entry, image: Image, treatment: Treatment) -> Result:
    task = entry.task
    if image.error:
        return Result(entry, "failed", error=image.error)
    if not (image.still and image.picture):
        return _copied(entry, treated_as="label")
    check_target(task.target, task.source, task.overwrite)
    if task.masks:
        write_mask(task.masks, image.picture)
    _, notes = write_image(task.source, image.still, image.picture, task.target, task.overwrite, treatment.compare)
    notes += treatment.notes_on_lone_frame(False) if image.role == "still" else []
    details = {"treated_as": image.role, "starts_sequence": image.is_first, "notes": notes}
    amounts = {"snow_amounts": [image.picture.snow.amount]} if image.picture.snow else {}
    return Result(entry, treatment.verb, details | amounts | treatment.facts(image.role == "sequence"))


def _recorded(entry: Entry, treatment: Treatment, on_share: OnShare) -> Result:
    def on_progress(done: int, expected: int | None) -> None:
        on_share(min(done / (expected or 1e9), 1))

    if treatment.leaves_alone(entry.task, on_progress):
        return _copied(entry, notes=["no snow was seen"])
    outcome = treatment.run(entry.task, on_progress)
    return Result(entry, treatment.verb, asdict(outcome) | {"fps": outcome.fps} | treatment.facts(True))


def _copied(entry: Entry, **details: object) -> Result:
    task = entry.task
    if entry.kind == "folder":
        task.target.mkdir(exist_ok=True)
        return Result(entry, "copied")
    check_target(task.target, task.source, task.overwrite)
    with appearing_whole(task.target, task.overwrite, task.source) as partial_copy:
        shutil.copyfile(task.source, partial_copy)
    return Result(entry, "copied", details)


def run_here(units: list[Unit], treatment: Treatment, on_share: Callable[[Unit, float], None]) -> Finished:
    for unit in units:
        on_share(unit, 0)
        yield unit, run_unit(unit, treatment, partial(on_share, unit))
