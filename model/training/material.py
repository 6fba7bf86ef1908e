"""Makes a run's samples from what the user has: snow-free footage, or pairs with and without snow."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol, TypeVar

import numpy as np

from desnow.configs.recipe import DataRecipe, Recipe
from desnow.model.planes import Array, Pixels, Planes, planewise
from desnow.model.training.covering import Compress
from desnow.model.training.loop import Material
from desnow.model.training.samples import Sample, make_sample
from desnow.model.training.scenes import SceneLibrary
from desnow.model.training.stills import make_still

HELD_OUT_EVERY = 20

T = TypeVar("T")


class PairedClip(Protocol):
    def __call__(self, rng: np.random.Generator) -> tuple[Pixels, Pixels]:
        """Some of its frames, with and without snow: uint8, with time as the first axis."""


def simulated(footage: Sequence[Planes], recipe: Recipe, compress: Compress, identity: str) -> Material:
    make: Callable[..., Sample] = make_sample if recipe.is_for_video else make_still
    learned, held_out = (
        partial(make, library=SceneLibrary(part), recipe=recipe.data, compress=compress) for part in _split(footage)
    )
    return Material(learned, held_out, identity)


def paired(clips: Sequence[PairedClip], recipe: DataRecipe, identity: str) -> Material:
    learned, held_out = (partial(_crop_of_pair, clips=part, side_px=recipe.crop) for part in _split(clips))
    return Material(learned, held_out, identity)


def _split(items: Sequence[T]) -> tuple[Sequence[T], Sequence[T]]:
    """With few files none can be spared, and validation sees other samples of the same ones."""
    learned = [item for number, item in enumerate(items, 1) if number % HELD_OUT_EVERY]
    return learned, items[HELD_OUT_EVERY - 1 :: HELD_OUT_EVERY] or items


def _crop_of_pair(rng: np.random.Generator, clips: Sequence[PairedClip], side_px: int) -> Sample:
    snowy, clear = clips[int(rng.integers(len(clips)))](rng)
    height, width = snowy[0].shape[-2:]
    top, left = (2 * int(rng.integers((length - side_px) // 2 + 1)) for length in (height, width))

    def crop(plane: Array) -> Array:
        row, column, side = (value * plane.shape[-1] // width for value in (top, left, side_px))
        return plane[..., row : row + side, column : column + side].copy()

    return Sample.of(planewise(crop, snowy), planewise(crop, clear))
