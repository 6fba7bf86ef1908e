"""Stills to image files. Pillow writes no 16-bit colour, nor EXIF in a compressed TIFF, so for those it writes only
the metadata, and the pixels are added here."""

import io
import struct
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, PngImagePlugin, TiffImagePlugin

from desnow.model.errors import DesnowError
from desnow.model.planes import Array
from desnow.pipeline.files import appearing_whole
from desnow.pipeline.images.metadata import PNG_XMP_KEY, descriptive_tags
from desnow.pipeline.images.still import FORMATS_BY_SUFFIX, Still, as_stored
from desnow.pipeline.pictures import Picture

DEFAULT_QUALITY = 95
ZLIB_LEVEL = 3  # speed before size
PNG_HEADER_BYTES = 33
EXIF_PREFIX = b"Exif\0\0"
TIFF_STRIP_ROWS = 64
METADATA_NAMES = {"exif": "EXIF", "icc_profile": "the colour profile", "xmp": "XMP", "dpi": "the resolution"}


def image_format(target: Path) -> str:
    if target.suffix.lower() not in FORMATS_BY_SUFFIX:
        raise DesnowError(f"cannot write an image to {target}: end the name in .jpg, .png, .tif, .webp or .bmp")
    return FORMATS_BY_SUFFIX[target.suffix.lower()]


def write_image(
    source: Path, still: Still, picture: Picture, target: Path, overwrite: bool, compare: bool
) -> tuple[Array, list[str]]:
    """Write `still` with a changed picture, or copy its file if nothing changed. Returns the pixels, and notes."""
    pixels, file_format = np.hstack([still.pixels] * compare + [still.pixels_of(picture)]), image_format(target)
    if file_format == still.format and np.array_equal(pixels, still.pixels):
        data, notes = source.read_bytes(), list[str]()
    else:
        data, notes = encode_image(replace(still, pixels=pixels), file_format)
        notes = [*still.notes, *notes]
    with appearing_whole(target, overwrite, source) as partial:
        partial.write_bytes(data)
    return pixels, notes


def encode_image(still: Still, file_format: str) -> tuple[bytes, list[str]]:
    """The file's bytes, and notes on what its format could not hold."""
    still, notes = _fitted(still, file_format)
    # Each kind of metadata is tried on one pixel, since formats differ in how much they hold, and files in how sound.
    for key in sorted(still.metadata.keys() & METADATA_NAMES.keys()):
        try:
            _encoded(replace(still, pixels=still.pixels[:1, :1], metadata={key: still.metadata[key]}), file_format)
        except (OSError, ValueError, TypeError, SyntaxError, struct.error):
            still = _without(still, key)
            notes.append(f"{METADATA_NAMES[key]} was left out, as it is damaged or too long for {file_format}")
    try:
        return _encoded(still, file_format), notes
    except (OSError, ValueError) as error:
        raise DesnowError(f"this image cannot be written as {file_format}: {error}") from error


def _encoded(still: Still, file_format: str) -> bytes:
    pixels, metadata = np.ascontiguousarray(as_stored(still.pixels, still.orientation)), dict(still.metadata)
    if "exif" in metadata:
        metadata["exif"] = EXIF_PREFIX + metadata["exif"].removeprefix(EXIF_PREFIX)
    if file_format == "TIFF":
        return _tiff(pixels, metadata)
    if file_format == "PNG":
        return _png(pixels, metadata)
    return _by_pillow(pixels, file_format, metadata | _compression(still, file_format))


def _without(still: Still, key: str) -> Still:
    """With no EXIF to say how the pixels lie, they are stored upright."""
    metadata = {name: value for name, value in still.metadata.items() if name != key}
    return replace(still, metadata=metadata, orientation=1 if key == "exif" else still.orientation)


def _fitted(still: Still, file_format: str) -> tuple[Still, list[str]]:
    notes = []
    if still.pixels.itemsize > 1 and file_format not in ("PNG", "TIFF"):
        still = replace(still, pixels=np.rint(still.pixels / np.float32(257)).astype(np.uint8))
        notes.append("16 bits were cut to 8: .png and .tif keep them")
    if still.pixels.shape[2] > still.colours and file_format in ("JPEG", "BMP"):
        still = replace(still, pixels=still.pixels[..., : still.colours])
        notes.append("alpha was left out: .png, .tif and .webp keep it")
    if still.colours == 1 and file_format == "WEBP":
        still = _without(still, "icc_profile")
        notes.append("grey was stored as RGB, with no colour profile, as WebP has no grey")
    if file_format == "BMP" and still.metadata.keys() - {"dpi", "pnginfo"}:
        still = _without(still, "exif")
        notes.append("metadata was left out, as BMP holds none")
    return still, notes


def _compression(still: Still, file_format: str) -> dict[str, Any]:
    if file_format == still.format and still.compression:
        return still.compression | {"exact": True}
    if file_format == "JPEG":
        return {"quality": DEFAULT_QUALITY, "subsampling": 0}
    return {"quality": DEFAULT_QUALITY} if still.compression else {"lossless": True, "exact": True, "quality": 25}


def _by_pillow(pixels: Array, file_format: str, options: dict[str, Any]) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(file, file_format, **options)
    return file.getvalue()


def _png(pixels: Array, metadata: dict[str, Any]) -> bytes:
    chunks = PngImagePlugin.PngInfo()
    chunks.chunks = list(metadata.get("pnginfo", chunks).chunks)
    if "xmp" in metadata:
        chunks.add_itxt(PNG_XMP_KEY, metadata["xmp"])
    options = metadata | {"pnginfo": chunks, "compress_level": ZLIB_LEVEL}
    if pixels.itemsize == 1:
        return _by_pillow(pixels, "PNG", options)
    (height, width, channels), model = pixels.shape, _by_pillow(pixels[:1, :1].astype(np.uint8), "PNG", options)
    rows = np.diff(pixels.astype(">u2").view(np.uint8).reshape(height, -1), axis=0, prepend=np.uint8(0))
    file = io.BytesIO()
    file.write(model[:8])
    PngImagePlugin.putchunk(file, b"IHDR", struct.pack(">IIBBxxx", width, height, 16, (0, 4, 2, 6)[channels - 1]))
    file.write(model[PNG_HEADER_BYTES : model.rindex(b"IDAT") - 4])
    PngImagePlugin.putchunk(file, b"IDAT", zlib.compress(np.insert(rows, 0, 2, axis=1).data, ZLIB_LEVEL))  # 2: "up"
    PngImagePlugin.putchunk(file, b"IEND")
    return file.getvalue()


def _tiff(pixels: Array, metadata: dict[str, Any]) -> bytes:
    """A TIFF is an EXIF block that also points to pixels. These are deflated, after differencing along each row."""
    (height, width, channels), tags = pixels.shape, Image.Exif()
    tags.load(metadata.get("exif", b""))
    tags = descriptive_tags(tags)
    differences = np.diff(pixels, axis=1, prepend=pixels.dtype.type(0))
    stored = differences.astype(pixels.dtype.newbyteorder("<" if tags.endian == "<" else ">"))
    strips = [
        zlib.compress(stored[top : top + TIFF_STRIP_ROWS].data, ZLIB_LEVEL) for top in range(0, height, TIFF_STRIP_ROWS)
    ]
    lengths = [len(strip) for strip in strips]
    names = TiffImagePlugin
    if "dpi" in metadata and names.X_RESOLUTION not in tags:
        tags.update(zip((names.X_RESOLUTION, names.Y_RESOLUTION), metadata["dpi"], strict=True))
    layout = {
        names.IMAGEWIDTH: width,
        names.IMAGELENGTH: height,
        names.BITSPERSAMPLE: (8 * pixels.itemsize,) * channels,
        names.SAMPLESPERPIXEL: channels,
        names.PHOTOMETRIC_INTERPRETATION: 1 if channels < 3 else 2,
        names.EXTRASAMPLES: None if channels % 2 else 2,
        names.COMPRESSION: 8,
        names.PREDICTOR: 2,
        names.ROWSPERSTRIP: TIFF_STRIP_ROWS,
        names.STRIPOFFSETS: tuple(np.cumsum([0, *lengths[:-1]]).tolist()),  # Pillow adds the tags' own length
        names.STRIPBYTECOUNTS: tuple(lengths),
        names.ICCPROFILE: metadata.get("icc_profile"),
        names.XMP: metadata.get("xmp"),
    }
    tags.update({tag: value for tag, value in layout.items() if value is not None})
    return b"".join([tags.tobytes().removeprefix(EXIF_PREFIX), *strips])
