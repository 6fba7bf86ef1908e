"""NVDEC and NVENC. FFmpeg lists them on any machine, so each is tried before it is used."""

from fractions import Fraction

import av
from av.codec.hwaccel import HWAccel

ENCODER = "h264_nvenc"
# NVDEC gives the same pixels as software for these. It would halve the chroma of a 4:2:2 JPEG, for one.
EXACT_CODECS = ("h264", "hevc", "vp9")
DECODED_FORMATS = {"yuv420p": "nv12", "yuvj420p": "nv12", "yuv420p10le": "p010le"}


def accelerator_for(decoder: av.VideoCodecContext) -> HWAccel | None:
    """FFmpeg goes back to software by itself for a profile or size that the card lacks, even within a file."""
    if decoder.name not in EXACT_CODECS or decoder.pix_fmt not in DECODED_FORMATS:
        return None
    accelerator = HWAccel("cuda", allow_software_fallback=True)
    try:
        return accelerator if av.CodecContext.create(decoder.name, "r", accelerator).is_hwaccel else None
    except av.FFmpegError:
        return None


def can_encode(first: av.VideoFrame, size: tuple[int, int], options: dict[str, str]) -> bool:
    """Only for what every card keeps as it is: progressive 8-bit 4:2:0."""
    if DECODED_FORMATS.get(first.format.name) != "nv12" or first.interlaced_frame or size[0] % 2 or size[1] % 2:
        return False
    try:
        encoder = av.VideoCodecContext.create(ENCODER, "w")
        assert isinstance(encoder, av.VideoCodecContext)
        encoder.width, encoder.height = size
        encoder.pix_fmt, encoder.time_base, encoder.options = "yuv420p", Fraction(1, 30), {**options}
        encoder.open()
    except (av.FFmpegError, ValueError):  # ValueError: builds for macOS have no such encoder
        return False
    return True
