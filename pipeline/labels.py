"""Tells a camera's picture from depth, flow, classes and the like: numbers that only look like one."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from desnow.pipeline.pictures import Picture

FLAT_SHARE, SHADED_SHARE = 0.85, 0.25
LABEL_WORDS = {
    *("label", "labels", "mask", "masks", "annotation", "annotations", "classes", "gtfine", "gtcoarse", "maps"),
    *("seg", "segmentation", "semantic", "semantics", "instance", "instances", "panoptic"),
    *(
        "depth",
        "depths",
        "disp",
        "disparity",
        "flow",
        "normals",
        "radar",
        "lidar",
        "range",
        "reflec",
        "signal",
        "nearir",
    ),
}
PICTURE_WORDS = {"image", "images", "img", "leftimg", "rightimg", "rgb", "color", "colour", "photo", "photos"}


@dataclass(frozen=True)
class Labels:
    """A name is a path within the data set, or a topic. The user's patterns for names come before any guess."""

    clean: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()

    def by_name(self, name: str) -> bool:
        """The last part that says either decides: `semantic/image_2/0.png` is a picture."""
        if (told := self._told(name)) is not None:
            return told
        for part in reversed(name.casefold().split("/")):
            words = set(re.findall("[a-z]+", part))
            if words & (LABEL_WORDS | PICTURE_WORDS):
                return bool(words & LABEL_WORDS)
        return False

    def by_pixels(self, name: str, picture: Picture, has_palette: bool = False) -> bool:
        """For what was stored without loss."""
        if self._told(name) is False:
            return False
        rows = np.atleast_3d(picture.planes[0][:: max(len(picture.planes[0]) // 64, 1)])
        if has_palette or (picture.bits > 8 and rows.shape[2] == 1):
            return True
        # Flat regions, with none of the shades that a photograph has where one meets another.
        changes = (rows[:, 1:] != rows[:, :-1]).any(2)
        is_flat = changes.sum() < (1 - FLAT_SHARE) * changes.size
        return bool(is_flat and (changes[:, 1:] & changes[:, :-1]).sum() <= SHADED_SHARE * changes.sum())

    def _told(self, name: str) -> bool | None:
        for patterns, is_label in ((self.keep, True), (self.clean, False)):
            if any(fnmatchcase(name.casefold(), each.replace("\\", "/").casefold()) for each in patterns):
                return is_label
        return None
