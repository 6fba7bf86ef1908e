"""Tells a data set's images apart: which belong to one camera, which show one scene, and which are labels."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
from natsort import natsorted

from desnow.model.planes import Array
from desnow.pipeline.images.still import Still
from desnow.pipeline.pictures import Picture, shrunk

THUMBNAIL = (48, 27)
# Neighbours in snowy dashcam clips at 5 to 30 fps scored from 0.64, and frames of different drives up to 0.13.
SAME_SCENE_CORRELATION = 0.5
SAME_PICTURE_LEVELS = 1.5
FLAT_SHARE = 0.85
LABEL_WORDS = re.compile(
    r"(?<![a-z])(labels?|masks?|depths?|disp|disparity|flow|seg|segmentation|semantics?|instances?|panoptic|gtfine"
    r"|gtcoarse|annotations?|normals)(?![a-z])",
    re.IGNORECASE,
)


def by_camera(paths: Iterable[Path]) -> list[list[Path]]:
    """In natural order. Files of one camera lie in one folder, and differ only in the numbers that vary most."""
    alike = defaultdict[object, list[tuple[Path, list[str]]]](list)
    for path in natsorted(paths, key=lambda path: path.name.casefold()):
        parts = re.split(r"(\d+)", path.stem.casefold())
        alike[path.parent, path.suffix.lower(), *parts[::2]].append((path, parts[1::2]))
    cameras = defaultdict[object, list[Path]](list)
    for pattern, files in alike.items():
        spreads = [len(set(column)) for column in zip(*(numbers for _, numbers in files), strict=True)]
        # If two numbers vary alike and yet neither tells the files apart, one of them may be the camera's.
        counters = [place for place, spread in enumerate(spreads) if spread == max(spreads)]
        counters = counters if max(spreads, default=0) == len(files) else counters[-1:]
        for path, numbers in files:
            cameras[pattern, *(each for place, each in enumerate(numbers) if place not in counters)].append(path)
    return list(cameras.values())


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


def is_label(still: Still, name: str) -> bool:
    """Depth, flow, classes and the like: numbers that only look like a picture, and are never stored lossily."""
    if still.compression:
        return False
    if LABEL_WORDS.search(name) or still.has_palette or (still.pixels.itemsize > 1 and still.colours == 1):
        return True
    rows = still.pixels[:: max(len(still.pixels) // 64, 1), :, : still.colours]
    is_flat = rows.shape[1] > 1 and (rows[:, 1:] == rows[:, :-1]).all(2).mean() > FLAT_SHARE
    return bool(is_flat) and _is_made_of_regions(rows)


def _is_made_of_regions(rows: Array) -> bool:
    """Where one flat region meets another, a photograph has shades between."""
    changes = (rows[:, 1:] != rows[:, :-1]).any(2)
    return bool((changes[:, 1:] & changes[:, :-1]).sum() <= 0.25 * changes.sum())
