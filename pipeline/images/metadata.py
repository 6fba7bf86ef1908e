"""What an image file says about its picture, in a form that any format can be written from."""

import io
from typing import Any

from PIL import ExifTags, Image, PngImagePlugin, TiffImagePlugin

KEPT_TYPES = {"exif": bytes, "icc_profile": bytes, "xmp": bytes, "comment": bytes, "dpi": tuple}
PNG_COLOUR_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP")
PNG_XMP_KEY = "XML:com.adobe.xmp"
# These tell how a TIFF's own pixels are stored, or hold what has a key of its own, or a copy of the snowy picture.
TIFF_STORAGE_TAGS = {
    *(*range(254, 267), 273, *range(277, 282), 284, *range(288, 294), 297, 317, *range(320, 326), 330),
    *(*range(338, 348), *range(512, 533), 700, 34377, 34675, 37724),
}

PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY  # editors' XMP outgrows Pillow's limit of 1 MB


def read_orientation(image: Image.Image) -> int:
    """Call it before the pixels load: Pillow then turns a TIFF upright, and forgets how it lay."""
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    except SyntaxError:
        return 1
    return orientation if isinstance(orientation, int) and 1 <= orientation <= 8 else 1


def read_metadata(image: Image.Image, data: bytes) -> dict[str, Any]:
    """As `Still.metadata` holds it."""
    # A PNG's text chunks land among these, under any name.
    metadata: dict[str, Any] = {
        key: value for key, kind in KEPT_TYPES.items() if isinstance(value := image.info.get(key), kind) and value
    }
    if not all(side > 1 for side in metadata.get("dpi", ())):  # Pillow's stand-in for none is 1
        del metadata["dpi"]
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        metadata["exif"] = descriptive_tags(image.getexif()).tobytes()
    if isinstance(image, PngImagePlugin.PngImageFile):
        metadata["pnginfo"] = _png_chunks(image, data)
        if "exif" not in metadata and "Raw profile type exif" in image.text:  # ImageMagick's way
            metadata["exif"] = image.getexif().tobytes()
    return metadata


def descriptive_tags(exif: Image.Exif) -> Image.Exif:
    """A copy, without the tags that belong to one file's way of storing pixels."""
    kept = Image.Exif()
    kept.endian = exif.endian
    for tag in exif.keys() - TIFF_STORAGE_TAGS:
        kept[tag] = dict(exif.get_ifd(tag)) if tag in (ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo) else exif[tag]
    if ExifTags.IFD.Interop in kept.get(ExifTags.IFD.Exif, ()):
        kept[ExifTags.IFD.Exif][ExifTags.IFD.Interop] = exif.get_ifd(ExifTags.IFD.Interop)
    return kept


def _png_chunks(image: PngImagePlugin.PngImageFile, data: bytes) -> PngImagePlugin.PngInfo:
    chunks, file = PngImagePlugin.PngInfo(), io.BytesIO(data[8:])
    for key, text in image.text.items():
        if key != PNG_XMP_KEY:
            chunks.add_text(key, text)
    stream = PngImagePlugin.ChunkStream(file)
    while (chunk := stream.read())[0] != b"IDAT":
        body = file.read(chunk[2] + 4)[:-4]
        if chunk[0] in PNG_COLOUR_CHUNKS:
            chunks.add(chunk[0], body)
    return chunks
