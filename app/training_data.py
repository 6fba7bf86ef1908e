"""Reads what a run learns from: snow-free footage, or pairs."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np

from desnow.configs.recipe import Recipe
from desnow.model.errors import DesnowError
from desnow.model.planes import Pixels, planewise, rounded, stack
from desnow.model.training.loop import Material
from desnow.model.training.material import paired, simulated
from desnow.pipeline.clips import compress, media_files, read_clip
from desnow.pipeline.job import OnProgress
from desnow.pipeline.pairs import Pair, checked_size

T = TypeVar("T")


def from_footage(folder: Path, recipe: Recipe, on_progress: OnProgress) -> Material:
    paths = media_files(folder)
    if not paths:
        raise DesnowError(f"{folder} has no videos or images")
    clips = (read_clip(path, recipe.data.max_frames_per_video) for path in _counted(paths, on_progress))
    budget = _MemoryBudget(recipe)
    # Sizes alone, so that a run can carry on after its footage has moved.
    identity = _digest([path.stat().st_size for path in paths])
    return simulated([budget.take(clip) for clip in clips], recipe, compress, identity)


def from_pairs(pairs: list[Pair], recipe: Recipe, on_progress: OnProgress) -> Material:
    budget = _MemoryBudget(recipe)
    clips = [_PairedClip(pair, recipe, budget) for pair in _counted(pairs, on_progress)]
    # Names alone, so that a run can carry on after a file that stopped it is mended.
    return paired(clips, recipe.data, _digest([(pair.name, len(pair.files)) for pair in pairs]))


class _MemoryBudget:
    def __init__(self, recipe: Recipe) -> None:
        self._spare_bytes = recipe.data.max_memory_gb * 1e9

    def take(self, clip: T) -> T:
        self._spare_bytes -= sum(plane.nbytes for plane in clip)  # type: ignore[attr-defined]
        if self._spare_bytes < 0:
            raise DesnowError("the footage needs more than data.max_memory_gb: lower data.max_frames_per_video")
        return clip


class _PairedClip:
    """Videos are held decoded. Images are read when drawn, as data sets of them outgrow memory."""

    def __init__(self, pair: Pair, recipe: Recipe, budget: _MemoryBudget) -> None:
        self._pair, self._needs_history = pair, recipe.is_for_video
        self._frames = recipe.data.frames if self._needs_history else 1
        self._held = []
        if pair.is_video:
            frames = islice(self._read(pair), recipe.data.max_frames_per_video)
            self._held = [(budget.take(snowy), budget.take(clean)) for snowy, clean in frames]
            sizes = {pair.files[0][0]: min(min(snowy[0].shape[-2:]) for snowy, _ in self._held)}
        else:
            sizes = {snowy: min(checked_size(snowy, clean)) for snowy, clean in pair.files}
        for path, side_px in sizes.items():
            if side_px < recipe.data.crop:
                raise DesnowError(f"{path} is smaller than data.crop, {recipe.data.crop}: lower that, or remove it")
        self._length = len(self._held or pair.files)
        if self._length < self._frames:
            raise DesnowError(f"{pair.files[0][0]} is shorter than data.frames, {self._frames}: it has {self._length}")

    def __call__(self, rng: np.random.Generator) -> tuple[Pixels, Pixels]:
        first = int(rng.integers(self._length - self._frames + 1))
        chosen = slice(first, first + self._frames)
        frames = self._held[chosen] or list(self._read(replace(self._pair, files=self._pair.files[chosen])))
        if len({snowy[0].shape for snowy, _ in frames}) > 1:
            raise DesnowError(f"the frames of {self._pair.set_name}/{self._pair.name} differ in size")
        snowy, clean = zip(*frames, strict=True)
        return stack(snowy), stack(clean)

    def _read(self, pair: Pair) -> Iterator[tuple[Pixels, Pixels]]:
        for both in pair.pictures():
            snowy, clean = (
                planewise(rounded, side.for_model("yuv420" if self._needs_history else "rgb")) for side in both
            )
            yield snowy, clean


def _counted(items: list[T], on_progress: OnProgress) -> Iterator[T]:
    for done, item in enumerate(items):
        on_progress(done, len(items))
        yield item


def _digest(values: object) -> str:
    return hashlib.sha256(str(values).encode()).hexdigest()
