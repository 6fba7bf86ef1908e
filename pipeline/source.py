"""The decode stage: a video file as a stream of frames, and of packets from its other tracks."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any, Self, TypeAlias

import av
import numpy as np
from av.codec.hwaccel import HWAccel
from av.container import InputContainer
from av.stream import Disposition

from desnow.model.errors import DesnowError
from desnow.pipeline import nvidia
from desnow.pipeline.clock import RisingClock
from desnow.pipeline.files import check_size, check_source
from desnow.pipeline.frames import Frame, Packet

Item: TypeAlias = "Frame | Packet"

USUAL_FPS = 25
IS_PYAV_18 = av.__version__.startswith("18.")
# Old cameras write tags that are not UTF-8. PyAV 18 must be told to bear with them; 19 does, and has no such option.
LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if IS_PYAV_18 else {}
CUT_OFF_S = Fraction(1, 5)
TEXT_FORMATS = ("tty", "bin", "xbin", "adf", "idf")  # FFmpeg would draw these files' characters as video

# PyAV 19 warns of each option that a format or codec does not need. Those that a user gave are checked elsewhere.
warnings.filterwarnings("ignore", "The .* did not use these options", module="desnow")


def file_url(path: Path) -> str:
    """A name that FFmpeg cannot take for a network address or another protocol."""
    return f"file:{path.absolute()}"


@dataclass(frozen=True)
class VideoTraits:
    """What an encoder copies from a source."""

    first_frame: av.VideoFrame
    fps: Fraction
    time_base: Fraction
    sample_aspect_ratio: Fraction | None
    field_order: int = 0
    metadata: dict[str, str] = field(default_factory=dict)

    @property
    def display_matrix(self) -> list[int] | None:
        """How players turn and mirror the frames."""
        matrix = self.first_frame.side_data.get("DISPLAYMATRIX")
        return None if matrix is None else np.frombuffer(matrix, np.int32).tolist()


class FileSource:
    """Opening decodes the first frame, so a source that opens has a picture to give. Iterate over it once."""

    def __init__(self, path: Path, *, use_gpu: bool = False) -> None:
        self.path = path
        self._damaged_packets = self._damaged_frames = 0
        self._end_s = Fraction(0)
        self.pixel_format = ""
        """As the file stores the first frame."""
        self.decoder = "software"
        with ExitStack() as on_failure:
            self.container = on_failure.enter_context(open_file(path))
            self.video = choose_video(self.container, path)
            self._stored_format = self.video.codec_context.pix_fmt or ""  # with an accelerator, it reads "cuda"
            if use_gpu and (accelerator := nvidia.accelerator_for(self.video.codec_context)):
                self.container.close()
                self.container = on_failure.enter_context(open_file(path, accelerator))
                self.video = choose_video(self.container, path)
            decoder = self.video.codec_context
            decoder.thread_type = "SLICE" if decoder.is_hwaccel else "AUTO"  # each thread would hold an NVDEC surface
            self.fps = Fraction(self.video.guessed_rate or self.video.average_rate or USUAL_FPS)
            self.time_base = Fraction(self.video.time_base or 1 / self.fps)
            self._clock = RisingClock(self.time_base)
            self._items = self._read()
            self._read_ahead: list[Item] = []
            self.first_frame = self._find_first_frame()
            on_failure.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.container.close()

    def __iter__(self) -> Iterator[Item]:
        return chain(self._read_ahead, self._items)

    def frames(self) -> Iterator[Frame]:
        return (item for item in self if isinstance(item, Frame))

    @property
    def is_still(self) -> bool:
        is_picture = self.container.format.name.endswith(("image2", "_pipe"))
        return is_picture and self.path.suffix.lower() not in (".mjpeg", ".mjpg")

    @property
    def start_s(self) -> Fraction:
        return Fraction(self.container.start_time or 0, av.time_base)

    @property
    def expected_frames(self) -> int | None:
        """From the header, so only an estimate."""
        return self.video.frames or round((self.container.duration or 0) / av.time_base * self.fps) or None

    @property
    def traits(self) -> VideoTraits:
        video = self.video
        return VideoTraits(
            self.first_frame,
            self.fps,
            self.time_base,
            video.sample_aspect_ratio,
            video.codec_context.field_order,
            video.metadata,
        )

    def notes(self) -> list[str]:
        counts = {
            "damaged packets skipped": self._damaged_packets,
            "frames decoded with errors": self._damaged_frames,
            "frames given new times, as theirs did not rise": self._clock.mended,
        }
        notes = [f"{what}: {count}" for what, count in counts.items() if count]
        # Matroska's reader takes a cut for the end of the file, so only the header can tell.
        missing_s = (self.container.duration or 0) / av.time_base - self._end_s
        if self.container.format.name.startswith("matroska") and missing_s > max(CUT_OFF_S, 2 / self.fps):
            notes.append(f"the input is cut off: {missing_s:.1f} s are missing")
        return notes

    def _find_first_frame(self) -> av.VideoFrame:
        for item in self._items:
            self._read_ahead.append(item)
            if isinstance(item, Frame):
                return item.video
        raise DesnowError(f"{self.path} has no frame that can be decoded")

    def _read(self) -> Iterator[Item]:
        try:
            for packet in self.container.demux():
                if packet.pts is not None:
                    self._end_s = max(self._end_s, (packet.pts + (packet.duration or 0)) * Fraction(packet.time_base))
                if packet.size and packet.stream is self.video:
                    yield from self._decode(packet)
                elif packet.size:
                    yield packet
        except (av.InvalidDataError, av.EOFError):
            self._damaged_packets += 1
        yield from self._decode(None)

    def _decode(self, packet: "Packet | None") -> Iterator[Frame]:
        # Half a packet at the end of a cut-off file would take with it the good frames still inside the decoder.
        # In a transport stream the flag marks a gap within a packet, which the decoder can hide.
        if packet is not None and packet.is_corrupt and self.container.format.name != "mpegts":
            self._damaged_packets += 1
            return
        try:
            decoded = self.video.codec_context.decode(packet)
        except av.FFmpegError:
            self._damaged_packets += 1
            return
        for video in decoded:
            if not self.pixel_format:
                is_nvdec = self.video.codec_context.is_hwaccel and video.format.name in nvidia.DECODED_FORMATS.values()
                self.pixel_format, self.decoder = (
                    (self._stored_format, "nvdec") if is_nvdec else (video.format.name, "software")
                )
            self._damaged_frames += video.is_corrupt
            video.time_base = self.time_base
            video.duration = video.duration or round(1 / (self.fps * self.time_base))
            # AVI stores only the order of decoding, from which FFmpeg makes up wrong times for B-frames.
            ticks = video.dts if self.container.format.name == "avi" else video.best_effort_timestamp
            video.pts = self._clock.place(ticks, video.duration)
            yield Frame.of(video)


def choose_video(container: InputContainer, name: object) -> av.VideoStream:
    videos = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    if not videos or container.format.name in TEXT_FORMATS:
        raise DesnowError(f"{name} has no video in it")
    decoder = videos[0].codec_context
    if decoder is None:
        raise DesnowError(f"{name} uses a video codec that cannot be decoded")
    check_size(name, decoder.width, decoder.height)
    return videos[0]


def open_file(path: Path, accelerator: HWAccel | None = None) -> InputContainer:
    check_source(path)
    # The whitelist keeps a playlist from reaching the network; the pattern type keeps "%d" a part of a name.
    options = {"protocol_whitelist": "file", "pattern_type": "none"}
    try:
        container: InputContainer = av.open(
            file_url(path), "r", container_options=options, hwaccel=accelerator, **LENIENT_TAGS
        )
    except av.FFmpegError as error:
        raise DesnowError(f"{path} is not a video or an image, or is too damaged to open") from error
    return container
