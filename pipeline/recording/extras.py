"""Saves what the output cannot hold, in a zip file to lie beside it."""

import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import IO
from zipfile import ZipFile

from desnow.pipeline.boxes import private_boxes

SUFFIX = ".extras.zip"
CHUNK_BYTES = 1 << 20


class Extras:
    def __init__(self, path: Path, name: str) -> None:
        """It is written at `path`, and will be known as `name`."""
        self._path, self.name = path, name
        self._members: dict[str, IO[bytes]] = {}
        self._files = ExitStack()

    def append(self, member: str, data: bytes) -> None:
        if member not in self._members:
            self._members[member] = self._files.enter_context(tempfile.TemporaryFile(dir=self._path.parent))  # noqa: SIM115
        self._members[member].write(data)

    def add_boxes_of(self, source: Path) -> list[str]:
        """Returns their names."""
        names: dict[str, None] = {}
        with source.open("rb") as file:
            for box in list(private_boxes(file, 0, source.stat().st_size)):
                names["".join(chr(byte) if 32 < byte < 127 else "_" for byte in box.kind.rstrip())] = None
                file.seek(box.start)
                for start in range(box.start, box.end, CHUNK_BYTES):
                    self.append("boxes.bin", file.read(min(CHUNK_BYTES, box.end - start)))
        return list(names)

    def write(self) -> None:
        """Nothing, if there is nothing to save."""
        if self._members:
            with ZipFile(self._path, "w") as archive:
                for name, member in self._members.items():
                    member.seek(0)
                    with archive.open(name, "w", force_zip64=True) as stored:
                        shutil.copyfileobj(member, stored)

    def close(self) -> None:
        self._files.close()
