"""Serves batches from a sliding window of samples, since making a sample can cost more than learning from it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from desnow.configs.recipe import DataRecipe, Recipe
from desnow.model.training.samples import Sample
from desnow.model.training.team import Team

MakeSample = Callable[[np.random.Generator], Sample]


class Clips(NamedTuple):
    """Planes are frames × clips × channels × rows × columns, uint8: luma and chroma, or RGB alone."""

    snowy: tuple[Tensor, ...]
    clear: tuple[Tensor, ...]
    flake_share: Tensor
    """One for each clip"""

    @classmethod
    def of(cls, sample: Sample, device: torch.device) -> "Clips":
        snowy, clear = (
            tuple(torch.tensor(plane, device=device).reshape(len(plane), 1, -1, *plane.shape[-2:]) for plane in side)
            for side in (sample.snowy, sample.clear)
        )
        return cls(snowy, clear, torch.tensor([sample.flake_share], device=device))


class SamplePool:
    """What a round gets depends only on the seed and the round's number, so a resumed run sees the same data.

    Each place in a batch has samples of its own, so the members of a team never make the same sample twice.
    """

    def __init__(self, make: MakeSample, recipe: Recipe, team: Team) -> None:
        self._make, self._recipe, self._team = make, recipe, team
        self._held: dict[tuple[int, int], Clips] = {}

    def batches(self, round_number: int) -> list[Clips]:
        """This member's share of each of the round's batches."""
        data, training = self._recipe.data, self._recipe.training
        count = training.batches_per_round
        end = 2 * count + int(round_number * count / data.reuse)
        start = max(0, end - max(data.pool // training.batch, count))
        places = range(self._team.rank, training.batch, self._team.size)
        chances = {place: np.random.default_rng([self._recipe.seed, 3, round_number, place]) for place in places}
        draws = {place: start + rng.choice(end - start, count, replace=False) for place, rng in chances.items()}

        self._held = {key: held for key, held in self._held.items() if key[1] >= start}
        missing = sorted({(place, int(index)) for place in places for index in draws[place]} - self._held.keys())
        with ThreadPoolExecutor(torch.get_num_threads()) as threads:
            self._held.update(zip(missing, threads.map(self._sample, missing), strict=True))
        return [
            _joined([_varied(self._held[place, draws[place][turn]], chances[place], data) for place in places])
            for turn in range(count)
        ]

    def _sample(self, key: tuple[int, int]) -> Clips:
        return Clips.of(self._make(np.random.default_rng([self._recipe.seed, 1, *key])), self._team.device)


def _joined(clips: list[Clips]) -> Clips:
    snowy, clear, shares = zip(*clips, strict=True)
    sides = (tuple(torch.cat(planes, 1) for planes in zip(*side, strict=True)) for side in (snowy, clear))
    return Clips(next(sides), next(sides), torch.cat(shares))


def _varied(clip: Clips, rng: np.random.Generator, recipe: DataRecipe) -> Clips:
    """A scene is sometimes shown without its snow, and in other colours, so that its look cannot give the snow away."""
    flipped = [
        axis for axis, share in ((-1, recipe.mirror_share), (-2, recipe.upside_down_share)) if rng.random() < share
    ]
    sideways, recoloured = rng.random() < recipe.sideways_share, np.flatnonzero(rng.random(2) < recipe.recolour_share)

    def vary(plane: Tensor) -> Tensor:
        plane = plane.flip(flipped).mT if sideways else plane.flip(flipped)
        for channel in recoloured:
            if plane.shape[2] == 2:
                plane[:, :, channel].clamp_(min=1).neg_()  # 256 - chroma, in uint8
            elif plane.shape[2] == 3:
                plane[:, :, [channel, 2]] = plane[:, :, [2, channel]]
        return plane

    clear = tuple(map(vary, clip.clear))
    if rng.random() < recipe.without_snow_share:
        return Clips(clear, clear, torch.zeros_like(clip.flake_share))
    return Clips(tuple(map(vary, clip.snowy)), clear, clip.flake_share)
