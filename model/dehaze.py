"""Estimates the veil of the paper's equation 1, I = K·T + A·(1 - T), so that it can be lifted.

Clear scenes have something nearly black in every large region (He, Sun and Tang, 2009), so the darkest colour nearby
tells how much veil there is. The estimate is kept smooth across the picture, and so has no edge to leave a halo at.
"""

from typing import NamedTuple

import cv2
import numpy as np

from desnow.model.planes import Array, Memory

THUMBNAIL_SIZE = (128, 96)
REGION = (61, 7)  # wider than tall, as distance changes mostly from the foot of a picture to its top
SMOOTHING_PX = (28, 5)
CLEAR_DARKNESS = 0.1  # of the airlight: the darkest colour of a region that has no veil
HAZIEST_SHARE = 0.01
MIN_AIRLIGHT_LEVELS = 60
CLEAR_EDGE = 0.06  # of the airlight
OVERALL_WEIGHT = 0.02
MIN_TRANSMISSION = 0.2
SETTLING_FRAMES = 24


class Veil(NamedTuple):
    transmission: Array
    """T: a small float32 map of the whole picture, from `MIN_TRANSMISSION` to 1."""
    airlight: Array
    """A: RGB in 8-bit levels."""


class VeilEstimator:
    """For one scene. Each estimate is an average over the last frames, so that the picture does not flicker."""

    def __init__(self) -> None:
        self._frames = 0
        self._veil = Veil(np.ones(1, np.float32), np.zeros(3, np.float32))

    @property
    def memory(self) -> Memory:
        return {"frames": np.array(self._frames), **self._veil._asdict()}

    @memory.setter
    def memory(self, memory: Memory) -> None:
        self._frames, self._veil = int(memory["frames"]), Veil(memory["transmission"], memory["airlight"])

    def update(self, thumbnail: Array) -> Veil:
        """Take a frame as float32 RGB of `THUMBNAIL_SIZE`."""
        self._frames += 1
        rate = 1 / min(self._frames, SETTLING_FRAMES)
        self._veil = Veil(*(old + rate * (new - old) for old, new in zip(self._veil, estimate(thumbnail), strict=True)))
        return self._veil


def estimate(thumbnail: Array) -> Veil:
    channels = cv2.split(thumbnail)
    darkness = cv2.erode(np.minimum.reduce(channels), np.ones((5, 5)))
    haziest = darkness >= np.quantile(darkness[::2, ::2], 1 - HAZIEST_SHARE)
    airlight = np.maximum(thumbnail[haziest].mean(0), MIN_AIRLIGHT_LEVELS)
    relative = np.minimum.reduce([channel / level for channel, level in zip(channels, airlight, strict=True)])
    darkest = cv2.erode(relative, np.ones(REGION[::-1]))[::4, ::4]
    nearby = np.clip((1 - darkest) / (1 - CLEAR_DARKNESS), MIN_TRANSMISSION, 1)
    # Sky and fields of snow have nothing dark in them, veiled or not, so they take after the places that show detail.
    edges = cv2.morphologyEx(relative, cv2.MORPH_GRADIENT, np.ones((3, 3)))
    detail = cv2.resize(np.minimum(edges / CLEAR_EDGE, 1) ** 2, nearby.shape[::-1], interpolation=cv2.INTER_AREA)
    overall = ((nearby * detail).sum() + 1) / (detail.sum() + 1)
    through = (_smoothed(nearby * detail) + OVERALL_WEIGHT * overall) / (_smoothed(detail) + OVERALL_WEIGHT)
    return Veil(_smoothed(through), airlight)


def _smoothed(small: Array) -> Array:
    return cv2.GaussianBlur(small, (0, 0), SMOOTHING_PX[0] / 4, sigmaY=SMOOTHING_PX[1] / 4)
