"""Tells a data set's images apart: which belong to one camera, and which show one scene."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np
from natsort import natsorted

from desnow.model.planes import Array
from desnow.pipeline.pictures import Picture, shrunk

THUMBNAIL = (48, 27)
# Neighbours in snowy dashcam clips at 5 to 30 fps scored from 0.64, and frames of different drives up to 0.13.
SAME_SCENE_CORRELATION = 0.5
SAME_PICTURE_LEVELS = 1.5
MOST_CAMERAS = 8
NUMBER = re.compile(r"(\d{9,}\.\d+|\d+)")  # a time stamp's fraction is a part of it


def by_camera(paths: Iterable[Path]) -> list[list[Path]]:
    """In natural order. Files of one camera lie in one folder, and differ only in their frame numbers."""
    alike = defaultdict[tuple[object, ...], list[tuple[Path, list[str]]]](list)
    for path in natsorted(paths, key=lambda path: path.name.casefold()):
        parts = NUMBER.split(path.stem.casefold())
        alike[path.parent, path.suffix.lower(), *parts[::2]].append((path, parts[1::2]))
    cameras = defaultdict[object, list[Path]](list)
    for pattern, files in alike.items():
        counters = _frame_numbers(pattern[2:], list(zip(*(numbers for _, numbers in files), strict=True)))
        for path, numbers in files:
            cameras[pattern, *(each for place, each in enumerate(numbers) if place not in counters)].append(path)
    return list(cameras.values())


def _frame_numbers(texts: Sequence[object], columns: list[tuple[str, ...]]) -> list[int]:
    """Which of a name's numbers count frames: the last that varies, and any that keep step with it. A short one after
    "cam" is the camera's, and so is a last one with a rig's few values."""
    spreads = {
        place: len(set(column))
        for place, column in enumerate(columns)
        if len(set(column)) > 1
        and not (re.search(r"(cam|camera|view)\W?_?$", str(texts[place])) and max(map(len, column)) < 3)
    }
    if not spreads:
        return []
    last = max(spreads)
    last = max(spreads, key=lambda place: (spreads[place], place)) if spreads[last] <= MOST_CAMERAS else last
    return [
        place
        for place in spreads
        if len(set(zip(columns[place], columns[last], strict=True))) == spreads[last] == spreads[place]
    ]


class Likeness:
    """Enough of a picture to tell whether the next one shows the same scene."""

    def __init__(self, picture: Picture) -> None:
        self._layout = picture.layout
        self._levels: Array = np.atleast_3d(shrunk(picture.planes[0], *THUMBNAIL)).mean(2, np.float32) / picture.unit
        self._detail = self._levels - cv2.GaussianBlur(self._levels, (0, 0), 2)  # any two roads share sky and asphalt

    def is_like(self, other: "Likeness") -> bool:
        if self._layout != other._layout:
            return False
        scale = np.linalg.norm(self._detail) * np.linalg.norm(other._detail)
        is_correlated = (self._detail * other._detail).sum() > SAME_SCENE_CORRELATION * scale
        return bool(is_correlated or np.quantile(np.abs(self._levels - other._levels), 0.75) < SAME_PICTURE_LEVELS)
