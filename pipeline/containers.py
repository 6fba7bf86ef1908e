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
from desnow.pipeline.source import file_url

# These count frames, where others store times.
FIXED_RATE_FORMATS = ("yuv4mpegpipe", "avi")
ROTATING_FORMATS = ("mp4", "mov", "ipod", "3gp", "matroska", "webm")
# The muxer takes any codec without complaint, and stores those not listed here as data that no player reads.
TRANSPORT_STREAM_CODECS = {
    *("h264", "hevc", "mpeg1video", "mpeg2video", "mpeg4"),
    *("aac", "aac_latm", "ac3", "eac3", "dts", "mp2", "mp3", "opus", "dvb_subtitle"),
}
MAX_MOVIE_TICKS_PER_S = 1_000_000


def create_container(path: Path, video_time_base: Fraction) -> OutputContainer:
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


def holds_codec(container: OutputContainer, name: str) -> bool:
    """`name` is the codec's own, such as h264, and not an encoder's."""
    return name in (TRANSPORT_STREAM_CODECS if container.format.name == "mpegts" else container.supported_codecs)


def holds_copy(container: OutputContainer, stream: Stream) -> bool:
    """Muxers refuse some streams of codecs that they list, so this tries one."""
    if stream.codec_context is None or not holds_codec(container, stream.codec_context.codec.canonical_name):
        return False
    try:
        with av.open(io.BytesIO(), "w", format=container.format.name) as trial:
            trial.add_stream_from_template(stream, opaque=True)
            trial.start_encoding()
    except (av.FFmpegError, ValueError):
        return False
    return True
