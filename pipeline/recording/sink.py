"""The encode stage: frames and packets to a file."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Self

import av
from av.container import OutputContainer

from desnow.model.errors import DesnowError
from desnow.pipeline.containers import FIXED_RATE_FORMATS, create_container
from desnow.pipeline.files import is_pipe
from desnow.pipeline.recording.extras import Extras
from desnow.pipeline.recording.reader import TrackFrame
from desnow.pipeline.recording.source import FileSource, Item
from desnow.pipeline.recording.tags import copy_tags
from desnow.pipeline.recording.tracks import Track, add_track, is_cover
from desnow.pipeline.recording.workspace import Journal
from desnow.pipeline.recording.writer import VideoWriter, Writing

NOTEWORTHY_START_S = 10


class FileSink:
    def __init__(
        self,
        path: Path,
        source: FileSource,
        writing: Writing,
        mark: str,
        extras: Extras | None = None,
        journal_for: Callable[[int], Journal | None] = lambda _: None,
    ) -> None:
        self._source, self._extras = source, extras
        with ExitStack() as self._resources:
            container = create_container(path, source.main.time_base, source.container.format.name)
            self._resources.callback(_close_quietly, container)
            is_moved = container.format.name in FIXED_RATE_FORMATS or bool(source.piece.start_s)
            origin_s, start_s = (
                source.start_s if is_moved else Fraction(0),
                source.start_s if source.piece.start_s else None,
            )
            self.writers: dict[int, VideoWriter] = {}
            self._tracks: dict[int, Track | VideoWriter] = {}
            for stream in source.container.streams:
                if reader := source.readers.get(stream.index):
                    own = (
                        replace(writing, masks=writing.masks / f"track{stream.index}")
                        if writing.masks and reader is not source.main
                        else writing
                    )
                    writer = VideoWriter(container, reader, own, journal_for(stream.index), origin_s, start_s)
                    self._tracks[stream.index] = self.writers[stream.index] = writer
                    self._resources.callback(writer.close)
                else:
                    first = source.first_packet_of(stream.index)
                    self._tracks[stream.index] = add_track(stream, first, container, origin_s, extras)
            self._notes = copy_tags(source, container, mark, origin_s, any(map(is_cover, container.streams)))
            if source.start_s > NOTEWORTHY_START_S and not is_moved:
                self._notes.append(f"like the input, the output starts at {float(source.start_s):.0f} s")
            container.start_encoding()
            self._container, self.main = container, self.writers[source.main.stream.index]
            self._resources = self._resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def __call__(self, items: Iterator[Item]) -> Iterator[int]:
        """Write all items. After each frame of the main track, yield how many of them there are."""
        for item in items:
            if isinstance(item, TrackFrame):
                done = self.main.frames
                self.writers[item.track].write_frame(item)
                if self.main.frames > done:
                    yield self.main.frames
            elif track := self._tracks.get(item.stream_index):
                track.write(item)
        if not self.main.frames:
            raise DesnowError(f"{self._source.path} has no frame between --start and --end")
        for track in self._tracks.values():
            track.flush()
        self._container.close()
        self._save_extras()

    def notes(self) -> list[str]:
        return list(dict.fromkeys([*(note for track in self._tracks.values() for note in track.notes()), *self._notes]))

    def _save_extras(self) -> None:
        source, extras = self._source, self._extras
        if not extras:
            return
        has_boxes = "mp4" in source.container.format.name and not is_pipe(source.path)
        if has_boxes and (names := ", ".join(extras.add_boxes_of(source.path)[:12])):
            self._notes.append(f"the camera's private data, such as GPS ({names}), was saved in {extras.name}")
        extras.write()


def _close_quietly(container: OutputContainer) -> None:
    """After a failure the file is thrown away, and a second error would hide the first."""
    with suppress(av.FFmpegError):
        container.close()
