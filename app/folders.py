"""A whole folder: the same tree, with its videos and images cleaned and its other files copied."""

import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from natsort import natsorted

from desnow.model.errors import DesnowError, first_line
from desnow.pipeline.clips import MEDIA_SUFFIXES
from desnow.pipeline.containers import MULTI_VIDEO_SUFFIXES
from desnow.pipeline.files import VIDEO_SUFFIXES, appearing_whole, check_target, is_pipe, writing_failures_named
from desnow.processing import Processor, Report

SYSTEM_FOLDERS = {"system volume information", "$recycle.bin", "lost+found", "@eadir"}
KEPT_SUFFIXES = {*MULTI_VIDEO_SUFFIXES, ".y4m"}


@dataclass(frozen=True)
class Entry:
    source: Path
    target: Path
    size: int
    problem: str = ""

    @property
    def is_media(self) -> bool:
        return self.source.suffix.lower() in MEDIA_SUFFIXES


@dataclass(frozen=True)
class Result:
    entry: Entry
    status: Literal["cleaned", "copied", "skipped", "failed"]
    report: Report | None = None
    error: str = ""


def plan_folder(source: Path, target: Path) -> list[Entry]:
    if is_pipe(target):
        raise DesnowError("a folder cannot go to a pipe")
    if target.exists() and not target.is_dir():
        raise DesnowError(f"{target} is a file, and the input is a folder")
    if target.exists() and target.samefile(source):
        raise DesnowError(f"{target} is the input itself: choose another folder")
    found = list(_walk(source, target))
    inputs, claimed, entries = {_identity(path) for path, _ in found} - {None}, set[str](), []
    # Files that keep their names claim them first.
    for path, problem in sorted(found, key=lambda each: _target_name(each[0]) != each[0].name):
        output = target / path.parent.relative_to(source) / _target_name(path)
        is_taken = _target_name(path) != path.name and str(output).casefold() in claimed
        if _identity(output) in inputs:
            problem = f"{output} is one of the inputs"
        elif is_taken:
            problem = f"{output} is the output of another file"
        claimed.add(str(output).casefold())
        entries.append(Entry(path, output, path.stat().st_size if not problem else 0, problem))
    if not any(entry.is_media or entry.problem for entry in entries):
        raise DesnowError(f"{source} has no video or image in it")
    return natsorted(entries, key=lambda entry: entry.source.parts)


def clean_folder(
    entries: list[Entry], processor: Processor, overwrite: bool, on_progress: Callable[[Entry, float], None]
) -> Iterator[Result]:
    """`on_progress` takes the file in hand, and the share of all the work that is done."""
    waiting = {entry for entry in entries if overwrite or not entry.target.is_file()}
    total_bytes, done_bytes = max(sum(entry.size for entry in waiting), 1), 0
    for entry in entries:

        def show(done: int, expected: int | None, entry: Entry = entry, before: int = done_bytes) -> None:
            on_progress(entry, (before + entry.size * min(done / (expected or 10**9), 1)) / total_bytes)

        if entry.problem:
            yield Result(entry, "failed", error=entry.problem)
        elif entry not in waiting:
            yield Result(entry, "skipped")
        else:
            show(0, None)
            try:
                result = _convert(entry, processor, overwrite, show)
            except Exception as error:  # one file's trouble, of whatever kind, is not the others'
                result = Result(entry, "failed", error=first_line(error))
            done_bytes += entry.size
            yield result


def _convert(entry: Entry, processor: Processor, overwrite: bool, show: Callable[[int, int | None], None]) -> Result:
    with writing_failures_named(entry.target):
        entry.target.parent.mkdir(parents=True, exist_ok=True)
    if entry.is_media:
        return Result(entry, "cleaned", processor(entry.source, entry.target, overwrite, show, among_videos=True))
    check_target(entry.target, entry.source, overwrite)
    with appearing_whole(entry.target, overwrite, entry.source) as partial:
        shutil.copyfile(entry.source, partial)
    return Result(entry, "copied")


def _walk(source: Path, target: Path) -> Iterator[tuple[Path, str]]:
    """Each file, with the reason if it cannot be read. Links to folders are followed, but not in circles."""
    failures: list[OSError] = []
    for folder, folders, files in os.walk(source, onerror=failures.append, followlinks=True):
        here = Path(folder)
        closed = {_identity(each) for each in (target, here, *here.parents)}
        folders[:] = [name for name in folders if not _is_hidden(name) and _identity(here / name) not in closed]
        for path in (here / name for name in files if not _is_hidden(name)):
            yield path, "" if path.is_file() else f"{path} is not an ordinary file, or is a broken link"
    yield from (
        (Path(error.filename), f"cannot read {error.filename}: {error.strerror}")
        for error in failures
        if Path(error.filename) != source
    )


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in SYSTEM_FOLDERS


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _target_name(path: Path) -> str:
    """Raw streams and makers' own containers become Matroska."""
    return path.name + ".mkv" * (path.suffix.lower() in VIDEO_SUFFIXES - KEPT_SUFFIXES)
