"""Image files to stills. Pillow reads all but 16-bit colour, which it would cut to 8 bits."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from PIL import ExifTags, Image, JpegImagePlugin, TiffImagePlugin

from desnow.model.errors import DesnowError, NotAPhotographError
from desnow.model.planes import Array
from desnow.pipeline.files import VIDEO_SUFFIXES, check_size, check_source
from desnow.pipeline.images.metadata import read_metadata, read_orientation
from desnow.pipeline.images.still import FORMATS_BY_SUFFIX, Still, upright

FORMATS = tuple(sorted(set(FORMATS_BY_SUFFIX.values())))
SIGNATURES = re.compile(rb"\xff\xd8\xff|\x89PNG|II[*+]\0|MM\0[*+]|RIFF....WEBP|BM....\0\0\0\0", re.DOTALL)
SNIFFED_BYTES = 4096
PNG_DEPTH_BYTE = 24
LOSSY_WEBP_QUALITY = 95

warnings.filterwarnings("ignore", module=r"PIL\.")  # of odd metadata, and of sizes that we check ourselves


def is_image(path: Path) -> bool:
    """By its first bytes, unless its name says that it is a stream of pictures. An animated PNG is a video."""
    check_source(path)
    if path.suffix.lower() in VIDEO_SUFFIXES:
        return False
    with path.open("rb") as file:
        start = file.read(SNIFFED_BYTES)
    is_animated_png = start.startswith(b"\x89PNG") and b"acTL" in start.partition(b"IDAT")[0]
    return not is_animated_png and SIGNATURES.match(start) is not None


def image_size(path: Path) -> tuple[int, int]:
    """Width and height when upright, without decoding."""
    with _opened(path, path) as image:
        is_turned = image.format in ("JPEG", "MPO", "WEBP") or "exif" in image.info
        return image.size[::-1] if is_turned and read_orientation(image) > 4 else image.size


def read_image(path: Path) -> Still:
    return decode_image(path.read_bytes(), path)


def decode_image(data: bytes, path: Path) -> Still:
    """The path is only for messages."""
    with _opened(path, io.BytesIO(data)) as image:
        notes, orientation = tuple(_losses(image, data, path)), read_orientation(image)
        metadata, pixels = read_metadata(image, data), _pixels(image, data, path)
        file_format = "JPEG" if image.format == "MPO" else str(image.format)
        pixels = pixels if file_format == "TIFF" else upright(pixels, orientation)
        return Still(
            pixels, file_format, orientation, metadata, _compression(image, data), notes, image.mode in ("P", "PA", "1")
        )


def _losses(image: Image.Image, data: bytes, path: Path) -> Iterator[str]:
    """Notes on what a cleaned copy will lack. If that would be the picture itself, the file is refused."""
    has_more = getattr(image, "n_frames", 1) > 1
    if has_more and image.format in ("PNG", "WEBP"):
        raise DesnowError(f"{path} is an animation, not one picture")
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        if image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & 1:
            raise DesnowError(f"{path} starts with a preview, as raw files do: export it as an ordinary image")
        if 0 in image.tag_v2.get(TiffImagePlugin.EXTRASAMPLES, ()):
            yield "a channel that is neither colour nor alpha was left out"
    if has_more or "mp" in image.info or (image.format == "JPEG" and not data.rstrip(b"\0").endswith(b"\xff\xd9")):
        yield "what the file holds after its first picture, such as pages, a gain map or a video, was left out"
    if image.mode in ("P", "PA", "1"):
        yield "the palette was expanded to full colour"


@contextmanager
def _opened(path: Path, file: Path | io.BytesIO) -> Iterator[Image.Image]:
    try:
        with Image.open(file, formats=FORMATS) as image:
            check_size(path, *image.size)
            yield image
    except Image.DecompressionBombError as error:
        raise NotAPhotographError(f"{path} has more pixels than the limit") from error
    except (DesnowError, PermissionError, MemoryError):
        raise
    except Exception as error:  # Pillow's parsers let out whatever a broken file makes them trip on
        raise DesnowError(
            f"{path} is damaged, or is not a kind of JPEG, PNG, TIFF, WebP or BMP that can be read"
        ) from error


def _pixels(image: Image.Image, data: bytes, path: Path) -> Array:
    if image.format == "PNG" and data[PNG_DEPTH_BYTE] == 16:
        image.load()  # to check the whole file
        return _deep_png(data)
    if isinstance(image, TiffImagePlugin.TiffImageFile) and image.mode.startswith("I;16"):
        top = 2 ** image.tag_v2[TiffImagePlugin.BITSPERSAMPLE][0] - 1
        grey: Array = np.rint(np.asarray(image) * np.float32(65535 / top)).astype(np.uint16)[..., None]
        return ~grey if image.tag_v2.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == 0 else grey  # 0 is white
    if image.mode not in ("1", "L", "LA", "P", "PA", "RGB", "RGBA", "RGBX"):
        kind = {"F": "floating-point", "I": "signed or 32-bit"}.get(image.mode, image.mode)
        raise (DesnowError if image.mode == "CMYK" else NotAPhotographError)(
            f"{path} has {kind} pixels: save it as RGB or grey, at 8 or 16 bits"
        )
    colours = "L" if image.mode in ("1", "L", "LA") else "RGB"
    # Loaded even if it has 16 bits, as that checks the whole file.
    shallow = np.atleast_3d(np.asarray(image.convert(colours + "A" * image.has_transparency_data)))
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


def _compression(image: Image.Image, data: bytes) -> dict[str, Any]:
    if isinstance(image, JpegImagePlugin.JpegImageFile):
        sampling = max(JpegImagePlugin.get_sampling(image), 0)
        return {"qtables": image.quantization, "subsampling": sampling}
    return {"quality": LOSSY_WEBP_QUALITY} if image.format == "WEBP" and b"VP8L" not in data else {}
