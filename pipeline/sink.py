"""The encode stage: frames and packets to a file."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from fractions import Fraction
from pathlib import Path
from typing import Self

import av
from av.container import OutputContainer
from av.format import Flags
from av.video.frame import PictureType

from desnow.model.errors import DesnowError
from desnow.pipeline.clock import RisingClock
from desnow.pipeline.compare import SideBySide
from desnow.pipeline.encoder import COLOUR_TAGS, Encoding, add_video_stream
from desnow.pipeline.frames import Frame, fill
from desnow.pipeline.source import FileSource, Item, file_url
from desnow.pipeline.tracks import Track, add_track

MAX_MOVIE_TICKS_PER_S = 1_000_000


class FileSink:
    def __init__(self, path: Path, source: FileSource, encoding: Encoding, compare: bool) -> None:
        self.notes: list[str] = []
        first = source.first_frame
        self._side_by_side = SideBySide(source.display_matrix) if compare else None
        self.size = self._side_by_side.size(first) if self._side_by_side else (first.width, first.height)
        self._tracks: dict[int, Track] = {}
        with ExitStack() as on_failure:
            self._container = on_failure.enter_context(_create(path))
            if self._container.format.name in ("mp4", "mov"):
                # Their default clock would round the video's start to a millisecond.
                ticks_per_s = math.lcm(1000, source.time_base.denominator)
                self._container.container_options["movie_timescale"] = str(min(ticks_per_s, MAX_MOVIE_TICKS_PER_S))
            self._container.metadata.update(source.container.metadata)
            self._video = add_video_stream(self._container, source, self.size, encoding)
            self._add_tracks(source)
            self._container.start_encoding()
            on_failure.pop_all()
        self._encoder = self._video.codec_context
        self._time_base = Fraction(self._encoder.time_base or 1)
        self._clock = RisingClock(self._time_base)
        self.codec = self._encoder.name
        if self._encoder.pix_fmt != first.format.name:
            self.notes.append(f"pixels were converted from {first.format.name} to {self._encoder.pix_fmt}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        # After a failure the file is thrown away, and a second error would hide the first.
        with suppress(*([av.FFmpegError] if failure else [])):
            self._container.close()

    def __call__(self, items: Iterator[Item]) -> Iterator[None]:
        """Write all items, and yield once for each frame."""
        for item in items:
            if isinstance(item, Frame):
                self._container.mux(self._video.encode(self._to_video(item)))
                yield None
            elif track := self._tracks.get(item.stream_index):
                track.write(item)
        self._container.mux(self._video.encode(None))
        for track in self._tracks.values():
            track.flush()

    def _add_tracks(self, source: FileSource) -> None:
        for stream in source.container.streams:
            if stream is not source.video:
                track, note = add_track(stream, self._container)
                if track:
                    self._tracks[stream.index] = track
                if note:
                    self.notes.append(note)

    def _to_video(self, frame: Frame) -> av.VideoFrame:
        decoded = frame.video
        if self._side_by_side:
            video = av.VideoFrame(*self._side_by_side.size(decoded), decoded.format.name)
            for tag in COLOUR_TAGS:
                setattr(video, tag, getattr(decoded, tag))
            fill(video, self._side_by_side.join(Frame.of(decoded).picture.planes, frame.picture.planes))
        else:
            # Reusing the decoded frame keeps its field order and side data. The decoder may still refer to its pixels.
            video = decoded
            video.make_writable()
            fill(video, frame.picture.planes)

        assert decoded.pts is not None and decoded.time_base is not None
        scale = Fraction(decoded.time_base) / self._time_base
        duration = round(decoded.duration * scale)
        pts = self._clock.place(round(decoded.pts * scale), duration)
        video = self._in_encoder_format(video)
        video.pts, video.duration, video.time_base, video.pict_type = pts, duration, self._time_base, PictureType.NONE
        return video

    def _in_encoder_format(self, video: av.VideoFrame) -> av.VideoFrame:
        encoder, resized = self._encoder, (video.width, video.height) != self.size
        if (
            resized
            and (note := f"frames of another size were scaled to {self.size[0]}×{self.size[1]}") not in self.notes
        ):
            self.notes.append(note)
        if not resized and video.format.name == encoder.pix_fmt:
            return video
        matrix = encoder.colorspace if video.format.is_rgb else None
        return video.reformat(*self.size, encoder.pix_fmt, dst_colorspace=matrix, dst_color_range=encoder.color_range)


def _create(path: Path) -> OutputContainer:
    problem = f"cannot write video to a {path.suffix or 'nameless'} file: end the name in .mp4, .mkv, .mov or .y4m"
    try:
        container = av.open(file_url(path), "w")
    except ValueError as error:
        raise DesnowError(problem) from error
    if Flags.no_file in Flags(container.format.flags) or container.default_video_codec in ("none", "png"):
        container.close()
        raise DesnowError(problem)
    return container
