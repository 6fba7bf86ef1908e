"""Chooses and opens the video encoder, so that it keeps the source's format, clock and tags."""

import os
from dataclasses import dataclass
from typing import Any

import av
from av.codec.context import Flags
from av.container import OutputContainer
from av.video.reformatter import ColorRange, Colorspace

from desnow.model.errors import DesnowError
from desnow.pipeline import nvidia
from desnow.pipeline.containers import has_fixed_rate, holds_codec
from desnow.pipeline.frames import COLOUR_TAGS, PLANAR_FORMATS, nearest_format
from desnow.pipeline.source import VideoTraits

# Settings at which each encoder looks lossless, and keeps up with the model where it can.
DEFAULT_OPTIONS = {
    "libx264": {"crf": "17", "preset": "veryfast"},
    "libx265": {"crf": "18", "preset": "veryfast", "x265-params": "log-level=none"},
    "libvpx-vp9": {"crf": "20", "b": "0", "cpu-used": "5", "row-mt": "1"},
    "libvpx": {"crf": "6", "b": "100M"},
    "libsvtav1": {"crf": "20"},
}
DEFAULT_OPTIONS |= {
    f"{name}_nvenc": {"preset": "p4", "rc": "vbr", "cq": "19", "b": "0"} for name in ("h264", "hevc", "av1")
}
OTHER_OPTIONS = {"qmin": "1", "qmax": "2"}
X26X = ("libx264", "libx265")
X26X_PRESETS = "ultrafast", "superfast", "veryfast", "faster", "fast", "medium", "slow", "slower", "veryslow", "placebo"


@dataclass(frozen=True)
class Encoding:
    """FFmpeg's names and values. None leaves the choice to `DEFAULT_OPTIONS`."""

    codec: str | None = None
    preset: str | None = None
    crf: float | None = None


def add_video_stream(
    container: OutputContainer,
    source: VideoTraits,
    size: tuple[int, int],
    encoding: Encoding,
    live_options: dict[str, str] | None = None,
) -> av.VideoStream:
    # A preset or CRF with no codec is in x264's terms.
    is_free = encoding == Encoding() and holds_codec(container, "h264")
    use_nvenc = is_free and nvidia.can_encode(source.first_frame, size, DEFAULT_OPTIONS[nvidia.ENCODER])
    codec = _choose_codec(container, nvidia.ENCODER if use_nvenc else encoding.codec)
    quality_key = "cq" if codec.name.endswith("_nvenc") else "crf"
    asked = {
        key: str(value).lower()
        for key, value in (("preset", encoding.preset), (quality_key, encoding.crf))
        if value is not None
    }
    options = DEFAULT_OPTIONS.get(codec.name, OTHER_OPTIONS) | (live_options or {}) | asked
    if codec.name in X26X and options["preset"] not in X26X_PRESETS:
        raise DesnowError(f"{codec.name} has no preset {encoding.preset}: give {', '.join(X26X_PRESETS)}")
    os.environ.setdefault("SVT_LOG", "1")  # SVT-AV1 prints a page of settings unless told here
    stream = container.add_stream(codec.name, source.fps, options)
    assert isinstance(stream, av.VideoStream)
    stream.metadata.update({key: value for key, value in source.metadata.items() if key.lower() != "encoder"})
    stream.set_display_matrix(source.display_matrix)

    encoder, first = stream.codec_context, source.first_frame
    encoder.width, encoder.height = size
    encoder.pix_fmt = _choose_pixel_format(codec, first.format.name, size)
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


def _choose_codec(container: OutputContainer, name: str | None) -> av.Codec:
    if name is None:
        name = "libx264" if holds_codec(container, "h264") else container.default_video_codec
    try:
        codec = av.Codec(name.lower(), "w")
    except ValueError as error:
        raise DesnowError(f"there is no encoder named {name}: try libx264, libx265 or ffv1") from error
    if codec.type != "video":
        raise DesnowError(f"{name} is not a video codec")
    if not holds_codec(container, codec.canonical_name):
        raise DesnowError(f"a {container.format.name} file cannot hold {codec.name}")
    return codec


def _choose_pixel_format(codec: av.Codec, source_format: str, size: tuple[int, int]) -> str:
    names = [pixels.name for pixels in codec.video_formats or []] or PLANAR_FORMATS
    if codec.name in X26X and (size[0] % 2 or size[1] % 2):
        names = [name for name in names if "444" in name or name.startswith("gray")]
    if codec.name == "mjpeg":  # it lists limited-range formats, then refuses them
        names = [name for name in names if name.startswith("yuvj")]
    return nearest_format(names, source_format)


def _copy_colour_tags(frame: av.VideoFrame, encoder: Any) -> None:
    for tag in COLOUR_TAGS:
        setattr(encoder, tag, getattr(frame, tag))
    if frame.format.is_rgb and not encoder.format.is_rgb:
        encoder.colorspace, encoder.color_range = Colorspace.ITU709, ColorRange.MPEG
    if encoder.pix_fmt.startswith("yuvj"):
        encoder.color_range = ColorRange.JPEG
