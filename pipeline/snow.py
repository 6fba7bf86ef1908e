"""Where a picture had snow, and how much, as told by what the model changed."""

import math
from pathlib import Path

import cv2
import numpy as np

from desnow.model.errors import DesnowError
from desnow.model.planes import Array, rounded
from desnow.pipeline.files import writing_failures_named
from desnow.pipeline.pictures import Picture, Snow

FLAKE_LEVELS = 8
SAMPLED_PIXELS = 40_000
MASKS_MARKER = ".desnow-masks"


def measure_snow(before: Picture, after: Picture, with_mask: bool) -> Snow:
    step = sampling_step(*before.planes[0].shape[:2])
    amount = float((_change(before, after, step) > FLAKE_LEVELS).mean())
    return Snow(amount, _change(before, after, 1) if with_mask else None)


def sampling_step(height: int, width: int) -> int:
    return math.ceil(math.sqrt(height * width / SAMPLED_PIXELS))


def _change(before: Picture, after: Picture, step: int) -> Array:
    """Of luma, or of the colour that changed most."""
    change = cv2.absdiff(before.planes[0][::step, ::step], after.planes[0][::step, ::step])
    change = np.maximum.reduce(cv2.split(change)) if change.ndim == 3 else change
    return rounded(change if before.bits == 8 else change / before.unit)


def claim_masks_folder(folder: Path) -> None:
    """Masks replace files of their names, which could be a data set's own pictures or labels."""
    if folder.exists() and not (folder / MASKS_MARKER).exists() and (folder.is_file() or any(folder.iterdir())):
        raise DesnowError(f"{folder} holds other files: give a new or empty folder for the masks")
    with writing_failures_named(folder):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / MASKS_MARKER).touch()


def write_mask(path: Path, picture: Picture) -> None:
    assert picture.snow and picture.snow.mask is not None
    with writing_failures_named(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(cv2.imencode(".png", picture.snow.mask)[1].tobytes())
