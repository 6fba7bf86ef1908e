"""Finds the frames at which history stops being of use."""

import numpy as np

from desnow.model.planes import Array, Memory
from desnow.pipeline.pictures import Picture, shrunk

THUMBNAIL = (32, 18)
CUT_LEVELS = 8
CUT_RATIO = 4


class CutDetector:
    """A cut is a change over most of the picture, far above the change between recent frames.

    The median over a thumbnail's cells ignores a near flake or a lorry; the ratio ignores a fast camera.
    """

    def __init__(self) -> None:
        self.memory: Memory = {}

    def starts_scene(self, frame: Picture) -> bool:
        """Also true of the first frame, and of one with another size or format."""
        last, thumbnail, layout = self.memory, _thumbnail(frame), np.array(repr(frame.layout))
        is_first = not last or last["layout"] != layout
        change = 0.0 if is_first else float(np.median(np.abs(thumbnail - last["thumbnail"])))
        usual = 0.0 if is_first else float(last["usual_change"])
        self.memory = {"thumbnail": thumbnail, "layout": layout, "usual_change": np.array(usual + (change - usual) / 4)}
        return bool(is_first) or change > max(CUT_LEVELS, CUT_RATIO * usual)


def _thumbnail(frame: Picture) -> Array:
    """Luma, or all three colours."""
    levels: Array = np.divide(shrunk(frame.planes[0], *THUMBNAIL, samples=8), frame.unit, dtype=np.float32)
    return levels
