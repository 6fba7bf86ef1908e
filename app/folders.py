"""Plans a folder's copy: the same tree, with a task for each file."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from natsort import natsorted

from desnow.model.errors import DesnowError
from desnow.pipeline.bags import bag_suffix
from desnow.pipeline.containers import MULTI_VIDEO_SUFFIXES
from desnow.pipeline.files import VIDEO_SUFFIXES, is_pipe
from desnow.pipeline.images.still import FORMATS_BY_SUFFIX
from desnow.pipeline.recording.tags import is_piece
from desnow.pipeline.snow import claim_masks_folder
from desnow.treatment import Task

Kind = Literal["recording", "image", "other", "folder"]

SYSTEM_NAMES = (
    *("._", ".ds_store", ".desnow", ".trash", ".spotlight", ".fseventsd", ".thumbnails"),
    *("system volume information", "$recycle.bin", "lost+found", "@eadir"),
)
KEPT_SUFFIXES = {*MULTI_VIDEO_SUFFIXES, ".y4m"}


@dataclass(frozen=True)
class Entry:
    task: Task
    kind: Kind
    size: int
    problem: str = ""

    def is_done(self) -> bool:
        return not self.task.overwrite and (
            self.task.target.is_dir() if self.kind == "folder" else self.task.target.is_file()
        )


def plan_folder(whole: Task, png: bool, is_trial: bool) -> list[Entry]:
    """Paths are absolute, as workers may start elsewhere. A trial's pieces are replaced, unless this is a trial too."""
    source, target = whole.source, whole.target
    if is_pipe(target):
        raise DesnowError("a folder cannot go to a pipe")
    if target.exists() and not target.is_dir():
        raise DesnowError(f"{target} is a file, and the input is a folder")
    if target.exists() and target.samefile(source):
        raise DesnowError(f"{target} is the input itself: choose another folder")
    if whole.masks and whole.masks.resolve() in (target.resolve(), *target.resolve().parents):
        raise DesnowError("the masks need a folder of their own")
    found = list(_walk(source, [target, *filter(None, [whole.masks])]))
    if not any(problem or _kind_of(path) in ("recording", "image") for path, problem in found):
        raise DesnowError(f"{source} has no video, image or bag in it")
    if whole.masks:
        claim_masks_folder(whole.masks)
    inputs, claimed, entries = {_identity(path) for path, _ in found} - {None}, set[str](), []
    # Files that keep their names claim them first.
    for path, problem in sorted(found, key=lambda each: _target_name(each[0], png) != each[0].name):
        name, kind = path.relative_to(source), _kind_of(path)
        output = target / name.with_name(_target_name(path, png))
        if _identity(output) in inputs:
            problem = f"{output} is one of the inputs"
        elif output.name != path.name and str(output).casefold() in claimed:
            problem = f"{output} is the output of another file"
        claimed.add(str(output).casefold())
        masks = whole.masks and whole.masks.absolute() / (
            f"{name}.png" if kind == "image" and name.suffix != ".png" else name
        )
        is_video = kind == "recording" and not bag_suffix(path) and not problem
        overwrite = whole.overwrite or (is_video and not is_trial and output.is_file() and is_piece(output))
        task = Task(path.absolute(), output.absolute(), overwrite, masks, name.as_posix())
        entries.append(Entry(task, kind, 0 if problem else path.stat().st_size, problem))
    return natsorted(entries, key=lambda entry: entry.task.source.parts)


def _walk(source: Path, outputs: list[Path]) -> Iterator[tuple[Path, str]]:
    """Each file, with the reason if it cannot be read. Links to folders are followed, but not in circles."""
    failures: list[OSError] = []
    for folder, folders, files in os.walk(source, onerror=failures.append, followlinks=True):
        here = Path(folder)
        closed = {_identity(each) for each in (*outputs, here, *here.parents)}
        folders[:] = [name for name in folders if not _is_left_out(name) and _identity(here / name) not in closed]
        if here != source and not (files or folders):
            yield here, ""
        for path in (here / name for name in files if not _is_left_out(name)):
            yield path, "" if os.path.isfile(path) else f"{path} cannot be read, or is not an ordinary file"  # noqa: PTH113
    yield from (
        (Path(error.filename), f"cannot read {error.filename}: {error.strerror}")
        for error in failures
        if Path(error.filename) != source
    )


def _is_left_out(name: str) -> bool:
    """A database's log is taken into its copy."""
    return name.lower().startswith(SYSTEM_NAMES) or name.endswith((".db3-wal", ".db3-shm"))


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _kind_of(path: Path) -> Kind:
    if os.path.isdir(path):  # noqa: PTH112
        return "folder"
    if path.suffix.lower() in VIDEO_SUFFIXES or bag_suffix(path):
        return "recording"
    return "image" if path.suffix.lower() in FORMATS_BY_SUFFIX else "other"


def _target_name(path: Path, png: bool) -> str:
    """Raw streams and makers' own containers become Matroska."""
    if png and FORMATS_BY_SUFFIX.get(path.suffix.lower()) == "JPEG":
        return f"{path.stem}.png"
    return path.name + ".mkv" * (path.suffix.lower() in VIDEO_SUFFIXES - KEPT_SUFFIXES)
