"""Chooses and opens the video encoder, so that it keeps the source's format, clock and tags."""

import os
from dataclasses import dataclass
from typing import Any, NamedTuple

import av
from av.codec.context import Flags
from av.container import OutputContainer
from av.video.reformatter import ColorRange, Colorspace

from desnow.model.errors import DesnowError
from desnow.pipeline import nvidia
from desnow.pipeline.containers import has_fixed_rate, holds_codec
from desnow.pipeline.demuxing import VideoTraits
from desnow.pipeline.frames import COLOUR_TAGS, PLANAR_FORMATS, nearest_format
from desnow.pipeline.hdr import with_hdr_metadata

# Settings at which each encoder looks lossless, and keeps up with the model where it can.
DEFAULT_OPTIONS = {
    # With AVX-512's rate control, x264 does not give the same bytes twice.
    "libx264": {"crf": "17", "preset": "veryfast", "x264-params": "cpu-independent=1"},
    "libx265": {"crf": "18", "preset": "veryfast", "x265-params": "log-level=none"},
    "libvpx-vp9": {"crf": "20", "b": "0", "cpu-used": "5", "row-mt": "1"},
    "libvpx": {"crf": "6", "b": "100M"},
    "libsvtav1": {"crf": "20"},
}
DEFAULT_OPTIONS |= {
    f"{name}_nvenc": {"preset": "p4", "rc": "vbr", "cq": "19", "b": "0"} for name in ("h264", "hevc", "av1")
}
OTHER_OPTIONS = {"qmin": "1", "qmax": "2"}
LIMITED_CODECS = ("libx264", "libx265", "h264_nvenc", "hevc_nvenc", "libvpx-vp9")
LEAST_BITS_PER_S, MOST_BITS = 16_000, 800_000_000
BOTTOM_FIRST = (3, 5)  # FFmpeg's field orders
X26X = ("libx264", "libx265")
X26X_PRESETS = "ultrafast", "superfast", "veryfast", "faster", "fast", "medium", "slow", "slower", "veryslow", "placebo"


@dataclass(frozen=True)
class Encoding:
    """FFmpeg's names and values. None leaves the choice to `DEFAULT_OPTIONS`."""

    codec: str | None = None
    preset: str | None = None
    crf: float | None = None


class Budget(NamedTuple):
    """What the input spends on a stretch of video."""

    bits: int
    seconds: float
    key_frame_bits: int

    def times(self, factor: int) -> "Budget":
        return Budget(factor * self.bits, self.seconds, factor * self.key_frame_bits)

    def options(self, encoder: str) -> dict[str, str]:
        """The rate and the buffer together come to 1.5 times the input. The buffer must also take a key frame."""
        rate = max(1.05 * self.bits / self.seconds, LEAST_BITS_PER_S)
        buffer = max(0.45 * self.bits, 1.5 * self.key_frame_bits, LEAST_BITS_PER_S)
        limits = {"maxrate": rate, "bufsize": buffer, "rc_init_occupancy": buffer}
        if encoder == "libvpx-vp9":  # it has no buffer to speak of, and takes a rate with a CRF as a ceiling
            limits = {"b": 1.2 * rate}
        return {key: str(round(value)) for key, value in limits.items()} if max(rate, buffer) < MOST_BITS else {}


def default_codec(container: OutputContainer, first: av.VideoFrame, size: tuple[int, int], encoding: Encoding) -> str:
    is_x264s = encoding != Encoding()  # a preset or CRF with no codec is in x264's terms
    is_lossless_pipe = container.name == "pipe:1" and container.format.name == "nut" and not is_x264s
    if container.format.name == "yuv4mpegpipe" or is_lossless_pipe:
        return "rawvideo"
    if not holds_codec(container, "h264"):
        return container.default_video_codec
    return (
        nvidia.ENCODER
        if not is_x264s and nvidia.can_encode(first, size, DEFAULT_OPTIONS[nvidia.ENCODER])
        else "libx264"
    )


def add_video_stream(
    container: OutputContainer,
    source: VideoTraits,
    size: tuple[int, int],
    encoding: Encoding,
    live_options: dict[str, str] | None = None,
    budget: Budget | None = None,
) -> av.VideoStream:
    codec = _choose_codec(container, encoding.codec or default_codec(container, source.first_frame, size, encoding))
    quality_key = "cq" if codec.name.endswith("_nvenc") else "crf"
    asked = {
        key: str(value).lower()
        for key, value in (("preset", encoding.preset), (quality_key, encoding.crf))
        if value is not None
    }
    options = DEFAULT_OPTIONS.get(codec.name, OTHER_OPTIONS) | (live_options or {}) | asked
    if budget and budget.seconds and encoding.crf is None and codec.name in LIMITED_CODECS:
        options |= budget.options(codec.name)
    if container.format.name == "avi":
        options["bf"] = "0"  # it has no times, so reordered frames would play late
    if codec.name == "libx264" and source.first_frame.interlaced_frame and source.field_order in BOTTOM_FIRST:
        options["x264-params"] += ":bff=1"
    options = with_hdr_metadata(options, codec.name, source.first_frame)
    if codec.name in X26X and options["preset"] not in X26X_PRESETS:
        raise DesnowError(f"{codec.name} has no preset {encoding.preset}: give {', '.join(X26X_PRESETS)}")
    os.environ.setdefault("SVT_LOG", "1")  # SVT-AV1 prints a page of settings unless told here
    stream = container.add_stream(codec.name, source.fps, options)
    assert isinstance(stream, av.VideoStream)
    stream.metadata.update({key: value for key, value in source.metadata.items() if key.lower() != "encoder"})
    stream.set_display_matrix(source.display_matrix)

    encoder, first = stream.codec_context, source.first_frame
    encoder.width, encoder.height = size
    stored = source.pixel_format if first.format.is_rgb else ""
    encoder.pix_fmt = _choose_pixel_format(codec, first.format.name, stored, size)
    fixed_rate = has_fixed_rate(container, codec.name)
    stream.time_base = encoder.time_base = 1 / source.fps if fixed_rate else source.time_base
    encoder.thread_type = "SLICE" if live_options else "AUTO"  # frame threads hold frames back
    if source.sample_aspect_ratio:
        encoder.sample_aspect_ratio = source.sample_aspect_ratio
    _copy_colour_tags(first, encoder)
    if first.interlaced_frame:
        encoder.field_order = source.field_order
        encoder.flags |= Flags.interlaced_dct | Flags.interlaced_me

    try:
        encoder.open()
    except (av.FFmpegError, ValueError) as error:
        settings = "".join(f", {key} {value}" for key, value in asked.items())
        video = f"{size[0]}×{size[1]} {encoder.pix_fmt} at {float(source.fps):g} fps{settings}"
        raise DesnowError(f"{codec.name} would not start for {video}: try another --codec") from error
    if ignored := asked.keys() & encoder.options.keys():
        raise DesnowError(f"{codec.name} has no {' or '.join(sorted(ignored))} setting")
    return stream


def _choose_codec(container: OutputContainer, name: str) -> av.Codec:
    try:
        codec = av.Codec(name.lower(), "w")
    except ValueError as error:
        raise DesnowError(f"there is no encoder named {name}: try libx264, libx265 or ffv1") from error
    if codec.type != "video":
        raise DesnowError(f"{name} is not a video codec")
    if not holds_codec(container, codec.canonical_name):
        raise DesnowError(f"a {container.format.name} file cannot hold {codec.name}")
    return codec


def _choose_pixel_format(codec: av.Codec, source_format: str, stored_format: str, size: tuple[int, int]) -> str:
    names = [pixels.name for pixels in codec.video_formats or []] or PLANAR_FORMATS
    if codec.name in X26X and (size[0] % 2 or size[1] % 2):
        names = [name for name in names if "444" in name or name.startswith("gray")]
    if codec.name == "mjpeg":  # it lists limited-range formats, then refuses them
        names = [name for name in names if name.startswith("yuvj")]
    is_exact = stored_format in names and not any(each.is_alpha for each in av.VideoFormat(stored_format).components)
    return stored_format if is_exact else nearest_format(names, source_format)


def _copy_colour_tags(frame: av.VideoFrame, encoder: Any) -> None:
    for tag in COLOUR_TAGS:
        setattr(encoder, tag, getattr(frame, tag))
    if frame.format.is_rgb and not encoder.format.is_rgb:
        encoder.colorspace, encoder.color_range = Colorspace.ITU709, ColorRange.MPEG
    if encoder.pix_fmt.startswith("yuvj"):
        encoder.color_range = ColorRange.JPEG
