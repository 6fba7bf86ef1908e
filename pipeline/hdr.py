"""HDR10's static metadata. PyAV cannot hand it to an encoder, so it goes in the encoder's own settings."""

import struct
from collections.abc import Iterator

import av

CHROMATICITY_UNITS, LUMINANCE_UNITS = 50_000, 10_000
PARAMETER_NAMES = {
    "libx264": ("x264-params", "mastering-display", "cll"),
    "libx265": ("x265-params", "master-display", "max-cll"),
    "libsvtav1": ("svtav1-params", "mastering-display", "content-light"),
}
STATIC, DYNAMIC = ("MASTERING_DISPLAY_METADATA", "CONTENT_LIGHT_LEVEL"), ("DYNAMIC_HDR_PLUS", "DOVI_RPU_BUFFER")


def with_hdr_metadata(options: dict[str, str], encoder: str, frame: av.VideoFrame) -> dict[str, str]:
    if encoder not in PARAMETER_NAMES:
        return options
    option, display_name, light_name = PARAMETER_NAMES[encoder]
    parameters = [options[option]] if option in options else []
    display, light = (frame.side_data.get(kind) for kind in STATIC)
    if display is not None:
        *numbers, has_primaries, has_luminance = struct.unpack_from("22i", bytes(display))
        if has_primaries and has_luminance and all(numbers[1::2]):
            values = [top / bottom for top, bottom in zip(numbers[::2], numbers[1::2], strict=True)]
            if encoder != "libsvtav1":
                units = [CHROMATICITY_UNITS] * 8 + [LUMINANCE_UNITS] * 2
                values = [round(value * unit) for value, unit in zip(values, units, strict=True)]
            text = "G({2},{3})B({4},{5})R({0},{1})WP({6},{7})L({9},{8})".format(*values)
            parameters.append(f"{display_name}={text}")
    if light is not None:
        parameters.append("{}={},{}".format(light_name, *struct.unpack_from("2I", bytes(light))))
    return options | {option: ":".join(parameters)} if parameters else options


def hdr_losses(encoder: str, frame: av.VideoFrame) -> Iterator[str]:
    if encoder not in PARAMETER_NAMES and frame.side_data.get(STATIC[0]) is not None:
        yield "HDR mastering metadata was left out: libx264, libx265 and libsvtav1 keep it"
    if any(frame.side_data.get(kind) is not None for kind in DYNAMIC):
        yield "Dolby Vision or HDR10+ metadata was left out; the HDR picture under it is kept"
