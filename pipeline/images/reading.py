"""Image files to stills. Pillow reads all but 16-bit colour, which it would cut to 8 bits."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from PIL import ExifTags, Image, JpegImagePlugin, PngImagePlugin, TiffImagePlugin

from desnow.model.errors import DesnowError
from desnow.model.planes import Array
from desnow.pipeline.files import VIDEO_SUFFIXES, check_size, check_source
from desnow.pipeline.images.still import FORMATS_BY_SUFFIX, Still, upright

FORMATS = tuple(sorted(set(FORMATS_BY_SUFFIX.values())))
KEPT_INFO = ("exif", "icc_profile", "xmp", "dpi", "comment")
PNG_COLOUR_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP")
PNG_DEPTH_BYTE = 24
LOSSY_WEBP_QUALITY = 95
# These tell how a TIFF's own pixels are stored, or hold what has a key of its own, or a copy of the snowy picture.
TIFF_STORAGE_TAGS = {
    *(*range(254, 267), 273, *range(277, 282), 284, *range(288, 294), 297, 317, *range(320, 326), 330),
    *(*range(338, 348), *range(512, 533), 700, 34675, 37724),
}

warnings.filterwarnings("ignore", module=r"PIL\.")  # of odd metadata, and of sizes that we check ourselves


def is_image(path: Path) -> bool:
    """By its contents, unless its name says that it is a stream of pictures. An animation is a video."""
    check_source(path)
    if path.suffix.lower() in VIDEO_SUFFIXES:
        return False
    try:
        with Image.open(path, formats=FORMATS) as image:
            return not (image.format in ("PNG", "WEBP") and getattr(image, "is_animated", False))
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError):
        return path.suffix.lower() in FORMATS_BY_SUFFIX


def image_size(path: Path) -> tuple[int, int]:
    """Width and height, from the header alone."""
    with _opened(path, path) as image:
        return image.size


def read_image(path: Path) -> Still:
    data = path.read_bytes()
    with _opened(path, io.BytesIO(data)) as image:
        is_tiff = isinstance(image, TiffImagePlugin.TiffImageFile)
        notes = []
        if getattr(image, "n_frames", 1) > 1:
            notes.append("the file holds further pictures, such as pages or a gain map, which were left out")
        if image.mode in ("P", "PA", "1"):
            notes.append("the palette was expanded to full colour")
        # Pillow turns a TIFF upright as it loads it, and forgets how it lay.
        exif = image.getexif()
        orientation = exif.get(ExifTags.Base.Orientation)
        orientation = orientation if isinstance(orientation, int) and 1 <= orientation <= 8 else 1
        metadata = _tiff_metadata(image, exif) if is_tiff else _metadata(image, data)
        pixels = _pixels(image, data, path)
        return Still(
            pixels if is_tiff else upright(pixels, orientation),
            "JPEG" if image.format == "MPO" else str(image.format),
            orientation,
            metadata,
            _compression(image, data),
            tuple(notes),
        )


@contextmanager
def _opened(path: Path, file: Path | io.BytesIO) -> Iterator[Image.Image]:
    try:
        with Image.open(file, formats=FORMATS) as image:
            check_size(path, *image.size)
            yield image
    except Image.DecompressionBombError as error:
        raise DesnowError(f"{path} has more pixels than the limit") from error
    except (DesnowError, PermissionError, MemoryError):
        raise
    except Exception as error:  # Pillow's parsers let out whatever a broken file makes them trip on
        raise DesnowError(
            f"{path} is damaged, or is not a kind of JPEG, PNG, TIFF, WebP or BMP that can be read"
        ) from error


def _pixels(image: Image.Image, data: bytes, path: Path) -> Array:
    if image.mode.startswith("I;16"):
        grey = np.asarray(image).astype(np.uint16)[..., None]
        return ~grey if image.getexif().get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == 0 else grey  # 0 is white
    if image.mode not in ("1", "L", "LA", "P", "PA", "RGB", "RGBA", "RGBX"):
        kind = {"F": "floating-point", "I": "signed or 32-bit"}.get(image.mode, image.mode)
        raise DesnowError(f"{path} has {kind} pixels: save it as RGB or grey, at 8 or 16 bits")
    colours = "L" if image.mode in ("1", "L", "LA") else "RGB"
    # Loaded even if it has 16 bits, as that checks the whole file.
    shallow = np.atleast_3d(np.asarray(image.convert(colours + "A" * image.has_transparency_data)))
    if image.format == "PNG" and data[PNG_DEPTH_BYTE] == 16:
        return _deep_png(data)
    if isinstance(image, TiffImagePlugin.TiffImageFile) and 16 in image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, ()):
        return _deep_tiff(data, image.tag_v2, shallow.shape[2], path)
    return shallow


def _deep_png(data: bytes) -> Array:
    (frame,) = av.CodecContext.create("png", "r").decode(av.Packet(data))
    assert isinstance(frame, av.VideoFrame)
    rows: Array = np.frombuffer(memoryview(frame.planes[0]), ">u2").reshape(frame.height, -1)
    channels = len(frame.format.components)
    return rows[:, : frame.width * channels].reshape(frame.height, frame.width, channels).astype(np.uint16)


def _deep_tiff(data: bytes, tags: TiffImagePlugin.ImageFileDirectory_v2, channels: int, path: Path) -> Array:
    if tags.get(TiffImagePlugin.PLANAR_CONFIGURATION) == 2:
        raise DesnowError(f"{path} stores its 16-bit channels apart: save it with them interleaved")
    bgra: Any = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    pixels: Array = bgra[..., [2, 1, 0, 3][:channels]]
    if tags.get(TiffImagePlugin.EXTRASAMPLES) == (1,):  # colours were multiplied by alpha
        pixels[..., :3] = np.rint(pixels[..., :3] * (np.float32(65535) / pixels[..., 3:].clip(1))).clip(max=65535)
    return pixels


def _metadata(image: Image.Image, data: bytes) -> dict[str, Any]:
    metadata = {key: image.info[key] for key in KEPT_INFO if image.info.get(key)}
    if isinstance(image, PngImagePlugin.PngImageFile):
        if "exif" not in metadata and image.getexif():  # ImageMagick keeps it in a text chunk
            metadata["exif"] = image.getexif().tobytes()
        metadata["pnginfo"] = chunks = PngImagePlugin.PngInfo()
        for key, text in image.text.items():
            if key != "XML:com.adobe.xmp":
                chunks.add_text(key, text)
        stream = PngImagePlugin.ChunkStream(io.BytesIO(data[8:]))
        while (chunk := stream.read())[0] != b"IDAT":
            assert stream.fp is not None
            body = stream.fp.read(chunk[2] + 4)[:-4]
            if chunk[0] in PNG_COLOUR_CHUNKS:
                chunks.add(chunk[0], body)
    return metadata


def _tiff_metadata(image: Image.Image, exif: Image.Exif) -> dict[str, Any]:
    kept = Image.Exif()
    kept.load(exif.tobytes())
    for tag in TIFF_STORAGE_TAGS & kept.keys():
        del kept[tag]
    return {key: image.info[key] for key in ("icc_profile", "xmp") if image.info.get(key)} | {"exif": kept.tobytes()}


def _compression(image: Image.Image, data: bytes) -> dict[str, Any]:
    if isinstance(image, JpegImagePlugin.JpegImageFile):
        sampling = max(JpegImagePlugin.get_sampling(image), 0)
        return {"qtables": image.quantization, "subsampling": sampling, "progressive": "progressive" in image.info}
    return {"quality": LOSSY_WEBP_QUALITY} if image.format == "WEBP" and b"VP8L" not in data else {}
