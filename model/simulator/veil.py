"""The veil of the paper's equation 1: flakes too far away to tell apart, which grey the scene more with distance."""

from functools import lru_cache

import cv2
import numpy as np

from desnow.model.planes import NEUTRAL_CHROMA, Array, Planes

CONTRAST_AT_VISIBILITY = 0.05  # how meteorologists define it
CAMERA_HEIGHT_M = 2
FARTHEST_M = 60
HORIZON_SHARE = 0.4


def _street_distances_m(height: int, width: int, focal_px: float) -> Array:
    """A stand-in for the depth that a video lacks: level ground up to a horizon, with buildings beyond. H×W."""
    below_horizon_px = np.maximum(np.arange(height, dtype=np.float32) - HORIZON_SHARE * height, 0)
    distance_m = 1 / (1 / FARTHEST_M + below_horizon_px / (CAMERA_HEIGHT_M * focal_px))
    return np.repeat(cv2.GaussianBlur(distance_m[:, None], (0, 0), height / 8), width, axis=1)


@lru_cache(maxsize=1)  # it is the same for every frame of a shot
def transmission(height: int, width: int, focal_px: float, visibility_m: float) -> Array:
    """The share of the scene's light that reaches the camera. H×W."""
    distance_m = _street_distances_m(height, width, focal_px)
    share: Array = np.exp(distance_m * np.float32(np.log(CONTRAST_AT_VISIBILITY) / visibility_m))
    return share


def veiled(scene: Planes, through: Array, airlight_level: float) -> Planes:
    """I = K·T + A·(1 - T), as float32. `through` is T, H×W."""
    chroma = (scene.chroma - np.float32(NEUTRAL_CHROMA)) * through[::2, ::2] + NEUTRAL_CHROMA
    return Planes((scene.luma - np.float32(airlight_level)) * through + airlight_level, chroma)
