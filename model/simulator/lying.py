"""Snow that has settled. It is part of the scene, so a desnower must leave it alone."""

import cv2
import numpy as np

from desnow.model.planes import NEUTRAL_CHROMA, Array, Planes

DEEPEST_SHARE = 0.008  # of the picture's longer side


def settled(scene: Planes, amount: float, snow_level: float) -> Planes:
    """The scene, as float32, with snow on its ledges. `amount` is above 0, and at most 1."""
    depth_px = max(1.5, amount * DEEPEST_SHARE * max(scene.luma.shape))
    opacity, shade = heap(find_ledges(scene.luma, depth_px, 2 * amount), depth_px)
    chroma = scene.chroma + opacity[::2, ::2] * (np.float32(NEUTRAL_CHROMA) - scene.chroma)
    return Planes(scene.luma + opacity * (snow_level * shade - scene.luma), chroma)


def heap(ledges: Array, depth_px: float) -> tuple[Array, Array]:
    """Pile snow on top of whatever `ledges` (H×W, 0 to 1) marks. Returns its opacity, and its shade from 0 to 1."""
    rounded = _blur(_raised(ledges, depth_px / 2), depth_px / 3)
    opacity = np.clip((rounded - 0.3) * max(2.0, 1.5 * depth_px) + 0.5, 0, 1) * np.clip(8 * rounded, 0, 1)
    # The sky lights a heap from above.
    return opacity, np.clip(0.85 + 0.8 * (_raised(rounded, depth_px / 3) - rounded), 0.3, 1)


def find_ledges(luma: Array, depth_px: float, amount: float) -> Array:
    """Edges that lie flatter than they stand. They come from the picture alone, so snow on them moves with it."""
    smooth = _blur(luma.astype(np.float32), depth_px / 2)
    down, across = (np.abs(cv2.Sobel(smooth, cv2.CV_32F, *order)) for order in ((0, 1), (1, 0)))
    contrast_levels = (down - across) * depth_px / 8
    ledges: Array = np.clip((contrast_levels - 4 / amount) / 8, 0, 1)
    return ledges


def _raised(plane: Array, distance_px: float) -> Array:
    shift = np.array([[1, 0, 0], [0, 1, -distance_px]], np.float32)
    return cv2.warpAffine(plane, shift, plane.shape[::-1], borderMode=cv2.BORDER_REPLICATE)


def _blur(plane: Array, sigma_px: float) -> Array:
    return cv2.GaussianBlur(plane, (0, 0), max(sigma_px, 0.4))
