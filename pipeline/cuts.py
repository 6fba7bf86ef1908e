"""Finds the frames at which history stops being of use."""

import numpy as np

from desnow.model.planes import Array
from desnow.pipeline.pictures import Picture, shrunk

THUMBNAIL = (32, 18)
CUT_LEVELS = 8
CUT_RATIO = 4


class CutDetector:
    """A cut is a change over most of the picture, far above the change between recent frames.

    The median over a thumbnail's cells ignores a near flake or a lorry; the ratio ignores a fast camera.
    """

    def __init__(self, first: Picture) -> None:
        self._last = _thumbnail(first)
        self._usual_change = 0.0

    def is_cut(self, frame: Picture) -> bool:
        last, self._last = self._last, _thumbnail(frame)
        change, usual = float(np.median(np.abs(self._last - last))), self._usual_change
        self._usual_change += (change - usual) / 4
        return change > max(CUT_LEVELS, CUT_RATIO * usual)


def _thumbnail(frame: Picture) -> Array:
    """Luma, or all three colours."""
    levels: Array = np.divide(shrunk(frame.planes[0], *THUMBNAIL, samples=8), frame.unit, dtype=np.float32)
    return levels
