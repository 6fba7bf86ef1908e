"""A job's hidden folder, beside its output. It holds the output so far, and for each video track a journal of encoded
packets and a checkpoint. A half-written container cannot be reopened, so a job that goes on writes it again from the
journals, which takes seconds."""

import hashlib
import json
import math
import os
import shutil
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import BadZipFile

import av
import numpy as np

from desnow.model.planes import Memory
from desnow.pipeline.files import hidden_folder
from desnow.pipeline.frames import Packet
from desnow.pipeline.recording.checkpoint import Checkpoint

SAMPLED_BYTES = 1 << 20
_RECORD = struct.Struct("<qqq?I")  # pts, dts, duration, whether it is a key frame, and the size of what follows


class CannotResumeError(Exception):
    """The unfinished work is of no use, and the job starts afresh."""


class Journal:
    def __init__(self, folder: Path, track: int) -> None:
        self._packets, self._saved = folder / f"{track}.packets", folder / f"{track}.checkpoint"
        self._amounts, self._stored_amounts = folder / f"{track}.amounts", 0
        self.checkpoint: Checkpoint | None = None
        self.memories: dict[str, Memory] = {}
        with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), np.load(self._saved) as stored:
            checkpoint = Checkpoint.model_validate_json(stored["checkpoint"].item())
            for name in stored.files:
                stage, _, key = name.partition("/")
                self.memories.setdefault(stage, {})[key] = stored[name]
            if self._packets.stat().st_size >= checkpoint.journal_bytes:
                self.checkpoint = checkpoint
        self._file = self._packets.open("ab")
        self._file.truncate(self.checkpoint.journal_bytes if self.checkpoint else 0)
        self._file.seek(0, os.SEEK_END)

    def amounts(self) -> list[float]:
        """Of snow, in each frame that is done. NaN where that was not stored."""
        count = self.checkpoint.frames_written if self.checkpoint else 0
        stored = np.fromfile(self._amounts, "<f8", count).tolist() if self._amounts.exists() else []
        self._stored_amounts = len(stored)
        return [*stored, *[math.nan] * (count - len(stored))]

    def replay(self) -> Iterator[Packet]:
        with self._packets.open("rb") as file:
            while self.checkpoint and file.tell() < self.checkpoint.journal_bytes:
                *times, is_key, size = _RECORD.unpack(file.read(_RECORD.size))
                if file.tell() + size > self.checkpoint.journal_bytes:
                    raise CannotResumeError
                packet: Packet = av.Packet(file.read(size))
                (packet.pts, packet.dts, packet.duration), packet.is_keyframe = times, is_key
                yield packet

    def append(self, packet: Packet) -> None:
        self._file.write(_RECORD.pack(packet.pts, packet.dts, packet.duration or 0, packet.is_keyframe, packet.size))
        self._file.write(memoryview(packet))

    def commit(self, amounts: list[float], memories: Mapping[str, Memory], **fields: Any) -> None:
        """The packets reach the disk before the checkpoint that counts on them, which replaces the last one whole."""
        _sync(self._file)
        with self._amounts.open("ab") as file:
            file.truncate(8 * self._stored_amounts)
            file.write(np.array(amounts[self._stored_amounts :], "<f8").tobytes())
            _sync(file)
        self._stored_amounts = len(amounts)
        checkpoint = Checkpoint(journal_bytes=self._file.tell(), **fields)
        arrays: dict[str, Any] = {f"{stage}/{key}": part for stage in memories for key, part in memories[stage].items()}
        with (new := self._saved.with_suffix(".new")).open("wb") as file:
            np.savez(file, checkpoint=checkpoint.model_dump_json(), **arrays)
            _sync(file)
        new.replace(self._saved)

    def close(self) -> None:
        with suppress(OSError):  # on a full disk, what came after the last checkpoint is lost anyway
            self._file.close()


class Workspace:
    def __init__(self, folder: Path, target: Path) -> None:
        self._folder, self._journals = folder, list[Journal]()
        self.partial, self.extras = folder / f"partial{target.suffix}", folder / "extras"
        self.extras.unlink(missing_ok=True)

    def empty_folder(self) -> Path:
        shutil.rmtree(folder := self._folder / "scratch", ignore_errors=True)
        folder.mkdir()
        return folder

    def adopt(self, job: object) -> bool:
        """Keep what is here if it was made for this job. Returns whether anything had to be discarded."""
        path, text = self._folder / "job.json", json.dumps(job, sort_keys=True)
        if path.exists() and path.read_bytes() == text.encode():
            return False
        had_progress = _has_progress(self._folder)
        self.discard_progress()
        with path.open("wb") as file:
            file.write(text.encode())
            _sync(file)
        return had_progress

    def journal(self, track: int) -> Journal:
        self._journals.append(Journal(self._folder, track))
        return self._journals[-1]

    def close(self) -> None:
        while self._journals:
            self._journals.pop().close()

    def discard_progress(self) -> None:
        self.close()
        for path in (*self._folder.glob("*.checkpoint"), *self._folder.glob("*.packets")):
            path.unlink()


@contextmanager
def workspace_for(target: Path) -> Iterator[Workspace]:
    """It outlives a failure only if there is something to go on from."""
    with hidden_folder(target, _has_progress) as folder:
        workspace = Workspace(folder, target)
        try:
            yield workspace
        finally:
            workspace.close()
            for path in (workspace.partial, workspace.extras):
                with suppress(OSError):
                    path.unlink()


def _has_progress(folder: Path) -> bool:
    return any(folder.glob("*.checkpoint"))


def fingerprint(path: Path) -> list[object]:
    """Its name is left out, as a card may be mounted elsewhere after a restart."""
    status, digest = path.stat(), hashlib.sha256()
    with path.open("rb") as file:
        for start in (0, status.st_size // 2, max(status.st_size - SAMPLED_BYTES, 0)):
            file.seek(start)
            digest.update(file.read(SAMPLED_BYTES))
    return [status.st_size, status.st_mtime_ns, digest.hexdigest()]


def _sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())
