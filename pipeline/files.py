"""Guards users' files: inputs are checked first, and an output appears only when whole, replacing nothing unasked."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from desnow.model.errors import DesnowError, NotAPhotographError

MAX_PIXELS = 8192 * 8192
VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".ogv", ".mxf", ".nut", ".y4m"),
    *(".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".vob", ".dv", ".dav"),
    *(".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg"),
}


def is_pipe(path: Path) -> bool:
    return str(path) == "-"


def check_source(path: Path) -> None:
    if is_pipe(path):
        return
    if not path.exists():
        raise DesnowError(f"{path} does not exist")
    if path.is_dir():
        raise DesnowError(f"{path} is a folder, not a video or an image")
    if not path.is_file():
        raise DesnowError(f"{path} is a pipe or a device, not a file: to read a pipe, give -")
    if path.stat().st_size == 0:
        raise DesnowError(f"{path} is empty")
    if not os.access(path, os.R_OK):
        raise DesnowError(f"{path} cannot be read: permission denied")


def check_size(name: object, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise NotAPhotographError(f"{name} is {width}×{height}: the limit is {MAX_PIXELS:,} pixels")


def check_target(target: Path, source: Path | None, overwrite: bool) -> None:
    if target.is_dir():
        raise DesnowError(f"{target} is a folder: give the name of a file")
    if not target.parent.is_dir():
        raise DesnowError(f"cannot write {target}: the folder {target.parent} does not exist")
    if target.exists():
        given = None if source is None else 0 if is_pipe(source) else source if source.exists() else None
        if given is not None and os.path.samestat(target.stat(), os.stat(given)):  # noqa: PTH116  (0 is stdin)
            raise DesnowError(f"{target} is the input itself: choose another name")
        if not target.is_file():
            raise DesnowError(f"{target} is not an ordinary file")
        if not overwrite:
            raise DesnowError(f"{target} already exists: add --overwrite to replace it")


@contextmanager
def hidden_folder(target: Path, is_worth_keeping: Callable[[Path], bool] = lambda _: False) -> Iterator[Path]:
    """For the one run that is writing `target`. Its name is fixed, so the next run finds what a killed one left."""
    destination = target.resolve()
    folder = destination.with_name(
        f".desnow-{hashlib.sha256(os.fsencode(destination.name.casefold())).hexdigest()[:16]}"
    )
    lock, is_kept = FileLock(folder / "lock", blocking=False), False
    with writing_failures_named(target):
        folder.mkdir(0o700, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise DesnowError(f"another run is writing {target}") from None
    try:
        yield folder
    except BaseException:
        is_kept = is_worth_keeping(folder)
        raise
    finally:
        if not is_kept:
            shutil.rmtree(folder, ignore_errors=True)
        lock.release()
        with suppress(OSError):  # Windows keeps the lock's file until now
            folder.rmdir()


@contextmanager
def appearing_whole(target: Path, overwrite: bool, dated_like: Path | None = None) -> Iterator[Path]:
    """Yield a hidden path to write to. It becomes `target` if the block succeeds, and is removed if not."""
    with hidden_folder(target) as folder:
        yield (partial := folder / f"partial{target.suffix}")
        put_in_place(partial, target, overwrite, dated_like)


def put_in_place(partial: Path, target: Path, overwrite: bool, dated_like: Path | None = None) -> None:
    destination = target.resolve()  # a link stays a link
    with writing_failures_named(target):
        if dated_like:
            status = dated_like.stat()
            with suppress(PermissionError):  # some network shares refuse
                os.utime(partial, ns=(status.st_atime_ns, status.st_mtime_ns))
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        check_target(target, None, overwrite)  # another program may have taken the name meanwhile
        if destination.exists():
            shutil.copymode(destination, partial)
        partial.replace(destination)


@contextmanager
def writing_failures_named(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DesnowError(f"cannot write {target}: {error.strerror}") from error
