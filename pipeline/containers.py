"""What each output container can hold."""

import io
import math
from fractions import Fraction
from pathlib import Path

import av
from av.container import OutputContainer
from av.format import Flags
from av.stream import Stream

from desnow.model.errors import DesnowError
from desnow.pipeline.demuxing import file_url
from desnow.pipeline.files import is_pipe

# These count frames, where others store times.
FIXED_RATE_FORMATS = ("yuv4mpegpipe", "avi")
ROTATING_FORMATS = ("mp4", "mov", "ipod", "3gp", "matroska", "webm")
# The muxer takes any codec without complaint, and stores those not listed here as data that no player reads.
TRANSPORT_STREAM_CODECS = {
    *("h264", "hevc", "mpeg1video", "mpeg2video", "mpeg4"),
    *("aac", "aac_latm", "ac3", "eac3", "dts", "mp2", "mp3", "opus", "dvb_subtitle"),
}
PIPE_FORMATS = {"yuv4mpegpipe": "yuv4mpegpipe", "mpegts": "mpegts", "matroska,webm": "matroska"}
MULTI_VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".ts", ".mts", ".m2ts", ".nut", ".avi")
MAX_MOVIE_TICKS_PER_S = 1_000_000


def create_container(path: Path, video_time_base: Fraction, source_format: str) -> OutputContainer:
    if is_pipe(path):
        return av.open("pipe:1", "w", PIPE_FORMATS.get(source_format, "nut"))
    kind = f"a {path.suffix} file" if path.suffix else "a file with no suffix"
    problem = f"cannot write video to {kind}: end the name in .mp4, .mkv, .mov or .y4m"
    try:
        container = av.open(file_url(path), "w")
    except ValueError as error:
        raise DesnowError(problem) from error
    if Flags.no_file in Flags(container.format.flags) or container.default_video_codec in ("none", "png"):
        container.close()
        raise DesnowError(problem)
    if container.format.name in ("mp4", "mov"):
        # Their default clock would round the video's start to a millisecond.
        ticks_per_s = min(math.lcm(1000, video_time_base.denominator), MAX_MOVIE_TICKS_PER_S)
        container.container_options["movie_timescale"] = str(ticks_per_s)
    return container


def has_fixed_rate(container: OutputContainer, encoder: str) -> bool:
    """The MPEG-1, 2 and 4 encoders take only a coarse clock, so they too are given one tick for each frame."""
    return container.format.name in FIXED_RATE_FORMATS or encoder.startswith("mpeg")


def can_change_size(container: OutputContainer, encoder: av.VideoCodecContext, size: tuple[int, int]) -> bool:
    """Players expect MP4's size to be that of its header."""
    is_possible = "444" in str(encoder.pix_fmt) or not (size[0] % 2 or size[1] % 2)
    is_in_band = encoder.codec.canonical_name in ("h264", "hevc", "vp9")
    return is_possible and is_in_band and container.format.name in ("matroska", "webm", "mpegts")


def holds_aspect(container: OutputContainer, encoder: av.VideoCodecContext) -> bool:
    """Most muxers take it from a field that PyAV before 19.2 leaves unset, so that only a codec's own header has it."""
    in_header = encoder.codec.canonical_name in ("h264", "hevc", "mpeg2video", "mpeg4", "mjpeg")
    sets_field = tuple(map(int, av.__version__.split(".")[:2])) >= (19, 2)
    return in_header or container.format.name in ("mp4", "mov") or (sets_field and container.format.name != "mpegts")


def holds_codec(container: OutputContainer, name: str) -> bool:
    """`name` is the codec's own, such as h264, and not an encoder's."""
    if container.format.name == "yuv4mpegpipe":
        return name == "rawvideo"
    return name in (TRANSPORT_STREAM_CODECS if container.format.name == "mpegts" else container.supported_codecs)


def holds_copy(container: OutputContainer, stream: Stream) -> bool:
    """Muxers refuse some streams of codecs that they list, so this tries one."""
    if stream.type == "data":  # only its own kind of container knows how to label it
        kind = "mp4" if container.format.name == "mov" else container.format.name
        if not stream.name or kind not in stream.container.format.name.split(","):
            return False
    elif stream.codec_context is None or not holds_codec(container, stream.codec_context.codec.canonical_name):
        return False
    elif (
        stream.codec_context.name == "aac"
        and not stream.codec_context.extradata
        and stream.container.format.name == "flv"
    ):
        return False  # damage has made up a track with no header, on which the muxer would fail only later
    try:
        with av.open(io.BytesIO(), "w", format=container.format.name) as trial:
            trial.add_stream_from_template(stream, opaque=True)
            trial.start_encoding()
    except (av.FFmpegError, ValueError):
        return False
    return True
