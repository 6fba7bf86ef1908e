"""The encode stage: frames and packets to a file."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from fractions import Fraction
from pathlib import Path
from typing import Self

import av
from av.video.frame import PictureType

from desnow.pipeline.clock import RisingClock
from desnow.pipeline.compare import SideBySide, filled
from desnow.pipeline.containers import FIXED_RATE_FORMATS, ROTATING_FORMATS, create_container, has_fixed_rate
from desnow.pipeline.encoder import Encoding, add_video_stream
from desnow.pipeline.frames import Frame
from desnow.pipeline.source import FileSource, Item
from desnow.pipeline.tracks import add_track

NOTEWORTHY_START_S = 10


class FileSink:
    def __init__(self, path: Path, source: FileSource, encoding: Encoding, compare: bool) -> None:
        first = source.first_frame
        self._side_by_side = SideBySide(source.traits.display_matrix) if compare else None
        self.size = self._side_by_side.size(first) if self._side_by_side else (first.width, first.height)
        with ExitStack() as on_failure:
            self._container = on_failure.enter_context(create_container(path, source.time_base))
            self._container.metadata.update(source.container.metadata)
            self._container.set_chapters(source.container.chapters())
            self._starts_at_zero = self._container.format.name in FIXED_RATE_FORMATS
            origin_s = source.start_s if self._starts_at_zero else Fraction(0)
            self._video = add_video_stream(self._container, source.traits, self.size, encoding)
            self._fixed_rate = has_fixed_rate(self._container, self._video.codec_context.name)
            others = (stream for stream in source.container.streams if stream is not source.video)
            self._tracks = {stream.index: add_track(stream, self._container, origin_s) for stream in others}
            self._container.start_encoding()
            on_failure.pop_all()
        self._encoder = self._video.codec_context
        self._time_base = Fraction(self._encoder.time_base or 1)
        self._clock = RisingClock(self._time_base, origin_s)
        self._last_pts: int | None = None
        self.codec = self._encoder.name
        self._notes = dict.fromkeys(self._notes_at_start(source))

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
                self._container.mux(
                    self._video.encode(self._timed(self._in_encoder_format(filled(item, self._side_by_side)), item))
                )
                yield None
            elif track := self._tracks.get(item.stream_index):
                track.write(item)
        self._container.mux(self._video.encode(None))
        for track in self._tracks.values():
            track.flush()

    def notes(self) -> list[str]:
        return [*self._notes, *(note for track in self._tracks.values() for note in track.notes())]

    def _notes_at_start(self, source: FileSource) -> Iterator[str]:
        # A "j" only marks full range, which a tag can do as well.
        if self._encoder.pix_fmt not in (source.pixel_format, source.pixel_format.replace("yuvj", "yuv")):
            yield f"pixels were converted from {source.pixel_format} to {self._encoder.pix_fmt}"
        if source.first_frame.rotation and self._container.format.name not in ROTATING_FORMATS:
            yield "the rotation was lost, as this container cannot store it: .mp4 and .mkv can"
        if source.first_frame.side_data.get("MASTERING_DISPLAY_METADATA") is not None:
            yield "HDR mastering metadata was left out"
        if source.start_s > NOTEWORTHY_START_S and not self._starts_at_zero:
            yield f"like the input, the output starts at {float(source.start_s):.0f} s"

    def _in_encoder_format(self, video: av.VideoFrame) -> av.VideoFrame:
        encoder = self._encoder
        if (video.width, video.height) != self.size:
            self._notes[f"frames of another size were scaled to {self.size[0]}×{self.size[1]}"] = None
        elif video.format.name == encoder.pix_fmt:
            return video
        matrix = encoder.colorspace if video.format.is_rgb else None
        return video.reformat(*self.size, encoder.pix_fmt, dst_colorspace=matrix, dst_color_range=encoder.color_range)

    def _timed(self, video: av.VideoFrame, frame: Frame) -> av.VideoFrame:
        decoded = frame.video
        assert decoded.pts is not None and decoded.time_base is not None
        scale = Fraction(decoded.time_base) / self._time_base
        duration = round(decoded.duration * scale)
        pts = self._clock.place(round(decoded.pts * scale), duration)
        if self._fixed_rate and (self._clock.mended or self._last_pts not in (None, pts - 1)):
            self._notes["the frame rate varies, but this output has one rate: H.264 in .mp4 keeps each time"] = None
        self._last_pts = pts
        video.pts, video.duration, video.time_base, video.pict_type = pts, duration, self._time_base, PictureType.NONE
        return video
