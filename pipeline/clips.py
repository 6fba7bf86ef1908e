"""Whole clips in memory, and folders of them."""

import glob
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av

from desnow.model.errors import DesnowError
from desnow.model.planes import Planes, stack
from desnow.pipeline.files import VIDEO_SUFFIXES
from desnow.pipeline.frames import Frame, fill
from desnow.pipeline.images.reading import is_image, read_image
from desnow.pipeline.images.still import FORMATS_BY_SUFFIX
from desnow.pipeline.recording.source import FileSource

MEDIA_SUFFIXES = VIDEO_SUFFIXES | FORMATS_BY_SUFFIX.keys()


def media_files(folder: Path) -> list[Path]:
    """Files at any depth, in order of name. Hidden ones, such as macOS's `._clip.mp4`, are not media."""
    if not folder.is_dir():
        raise DesnowError(f"{folder} is not a folder")
    # Unlike Path.rglob, this follows links to folders.
    found = (folder / name for name in glob.glob("**", root_dir=folder, recursive=True))  # noqa: PTH207
    return sorted(path for path in found if path.suffix.lower() in MEDIA_SUFFIXES and path.is_file())


def read_clip(path: Path, max_frames: int) -> Planes:
    """The first frames of a video, or an image, as uint8."""
    if is_image(path):
        return stack([read_image(path).picture.as_planes().rounded()])
    with FileSource(path) as source:
        size = source.traits.first_frame.width, source.traits.first_frame.height
        return stack([_planes(frame.video.reformat(*size)) for frame in islice(source.frames(), max_frames)])


def compress(clip: Planes, crf: int, is_blocky: bool = False) -> Planes:
    """Pass a uint8 clip through H.264. Without its deblocking filter, it looks like older codecs."""
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.height, encoder.width = clip.luma.shape[1:]
    encoder.pix_fmt, encoder.time_base, encoder.framerate = "yuv420p", Fraction(1, 30), Fraction(30)
    # With more threads, or its AVX-512 rate control, x264 does not give the same bytes twice.
    settings = f"cpu-independent=1:no-deblock={is_blocky:d}"
    encoder.options = {"crf": str(crf), "preset": "veryfast", "x264-params": settings}
    encoder.thread_count = decoder.thread_count = 1
    packets = [packet for pts in range(len(clip.luma)) for packet in encoder.encode(video_frame(clip.at(pts), pts))]
    packets += encoder.encode(None)
    return stack([_planes(frame) for packet in [*packets, None] for frame in decoder.decode(packet)])


def video_frame(picture: Planes, pts: int) -> av.VideoFrame:
    video = av.VideoFrame(picture.luma.shape[1], picture.luma.shape[0], "yuv420p")
    fill(video, (picture.luma, *picture.chroma))
    video.pts = pts
    return video


def _planes(video: av.VideoFrame) -> Planes:
    return Frame.of(video).picture.as_planes().rounded()
