"""A decoded image, and all that must survive its cleaning."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from desnow.model.colour import ColourCoding
from desnow.model.planes import Array
from desnow.pipeline.pictures import BgrPicture, Picture, YuvPicture

FORMATS_BY_SUFFIX = {
    **dict.fromkeys((".jpg", ".jpeg", ".jpe", ".jfif"), "JPEG"),
    **dict.fromkeys((".tif", ".tiff"), "TIFF"),
    ".png": "PNG",
    ".webp": "WEBP",
    ".bmp": "BMP",
}


@dataclass(frozen=True)
class Still:
    pixels: Array
    """H × W × channels, upright, uint8 or uint16: grey or RGB, then perhaps alpha."""
    format: str
    orientation: int = 1
    """EXIF's code for how the file's pixels lie."""
    metadata: dict[str, Any] = field(default_factory=dict)
    """Under Pillow's names: `exif`, `icc_profile`, `xmp`, `dpi`, `comment` and `pnginfo`."""
    compression: dict[str, Any] = field(default_factory=dict)
    """Pillow's settings that compress it as it was. Empty if it was lossless."""
    notes: tuple[str, ...] = ()
    has_palette: bool = False

    @property
    def colours(self) -> int:
        return 1 if self.pixels.shape[2] < 3 else 3

    @property
    def picture(self) -> Picture:
        bits = 8 * self.pixels.itemsize
        if self.colours == 1:
            return YuvPicture((np.ascontiguousarray(self.pixels[..., 0]),), bits, ColourCoding(full_range=True))
        return BgrPicture((np.ascontiguousarray(self.pixels[..., 2::-1]),), bits)

    def pixels_of(self, picture: Picture) -> Array:
        """A changed `picture`, with this image's alpha."""
        return np.dstack([np.atleast_3d(picture.planes[0])[..., ::-1], self.pixels[..., self.colours :]])


def upright(pixels: Array, orientation: int) -> Array:
    return _flipped(pixels.swapaxes(0, 1) if orientation > 4 else pixels, orientation)


def as_stored(pixels: Array, orientation: int) -> Array:
    flipped = _flipped(pixels, orientation)
    return flipped.swapaxes(0, 1) if orientation > 4 else flipped


def _flipped(pixels: Array, orientation: int) -> Array:
    return np.flip(pixels, ((), (1,), (0, 1), (0,))[(orientation - 1) % 4])
