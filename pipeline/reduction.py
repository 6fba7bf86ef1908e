"""A large picture is reduced for the model, since its flakes are large too, and the correction is enlarged.

`device/colours.py` does the same in PyTorch.
"""

import cv2
import numpy as np

from desnow.model.planes import Array, Pixels, Planes, Rgb
from desnow.pipeline.pictures import Picture, padded

# A correction of SOFT_LEVELS + SOFT_PER_TEXTURE × texture levels takes all of the finest detail with it.
SOFT_LEVELS, SOFT_PER_TEXTURE = 4, 4
_EDGE = cv2.BORDER_REPLICATE


def reduced(pixels: Pixels, factor: int) -> Pixels:
    if factor == 1:
        return pixels
    if isinstance(pixels, Rgb):
        return Rgb(_reduced_channels(pixels.rgb, factor))
    return Planes(_reduced(padded(pixels.luma, 2 * factor), factor), _reduced_channels(pixels.chroma, factor))


def enlarged(correction: Pixels, picture: Picture, factor: int) -> Pixels:
    """The picture's correction, from that of its small copy.

    A sharp flake has edges too fine for the small picture. So where the correction is large and the scene plain,
    luma also loses the detail that the small picture lacks.
    """
    if factor == 1:
        return correction
    if isinstance(correction, Rgb):
        shape = picture.planes[0].shape[:2]
        return Rgb(np.stack([_enlarged(each, factor, cv2.INTER_CUBIC, shape) for each in correction.rgb]))
    (luma, chroma), change = picture.as_planes(), correction.luma
    small_luma = _reduced(padded(luma, 2 * factor), factor).astype(np.float32)
    scene = small_luma + change
    texture = cv2.blur(cv2.absdiff(scene, cv2.blur(scene, (3, 3), borderType=_EDGE)), (3, 3), borderType=_EDGE)
    share = np.minimum(np.abs(change) / (texture * SOFT_PER_TEXTURE + SOFT_LEVELS), 1)
    lacking = cv2.subtract(_enlarged(small_luma, factor, cv2.INTER_CUBIC, luma.shape), luma, dtype=cv2.CV_32F)
    total = _enlarged(change, factor, cv2.INTER_CUBIC, luma.shape)
    cv2.accumulateProduct(lacking, _enlarged(share, factor, cv2.INTER_LINEAR, luma.shape), total)
    return Planes(
        total, np.stack([_enlarged(each, factor, cv2.INTER_LINEAR, chroma.shape) for each in correction.chroma])
    )


def _reduced(plane: Array, factor: int) -> Array:
    return cv2.resize(padded(plane, factor), None, None, 1 / factor, 1 / factor, cv2.INTER_AREA)


def _reduced_channels(channels: Array, factor: int) -> Array:
    return np.stack([_reduced(each, factor) for each in channels])


def _enlarged(plane: Array, factor: int, interpolation: int, shape: tuple[int, ...]) -> Array:
    return cv2.resize(plane, None, None, factor, factor, interpolation)[: shape[-2], : shape[-1]]
