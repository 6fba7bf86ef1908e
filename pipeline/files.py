"""Guards users' files: an output appears only when it is whole, and replaces nothing unasked."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from desnow.model.errors import DesnowError


def check_target(target: Path, source: Path | None, overwrite: bool) -> None:
    if target.is_dir():
        raise DesnowError(f"{target} is a folder: give the name of a file")
    if not target.parent.is_dir():
        raise DesnowError(f"cannot write {target}: the folder {target.parent} does not exist")
    if target.exists():
        if source and source.exists() and target.samefile(source):
            raise DesnowError(f"{target} is the input itself: choose another name")
        if not target.is_file():
            raise DesnowError(f"{target} is not an ordinary file")
        if not overwrite:
            raise DesnowError(f"{target} already exists: add --overwrite to replace it")


@contextmanager
def appearing_whole(target: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a hidden path to write to. It becomes `target` if the block succeeds, and is removed if not."""
    destination = target.resolve()  # a link stays a link
    with _named_failure(target):
        workspace = tempfile.TemporaryDirectory(prefix=".desnow-", dir=destination.parent)
    with workspace as folder:
        partial = Path(folder) / f"partial{target.suffix}"
        yield partial
        with _named_failure(target):
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
            check_target(target, None, overwrite)  # another program may have taken the name meanwhile
            if destination.exists():
                shutil.copymode(destination, partial)
            partial.replace(destination)


@contextmanager
def _named_failure(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DesnowError(f"cannot write {target}: {error.strerror}") from error
