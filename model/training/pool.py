"""Serves batches from a sliding window of samples, since making a sample costs more than learning from it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from desnow.configs.recipe import Recipe
from desnow.model.training.samples import Sample

# Snow mostly falls down the picture, but not for a phone on its side, or ahead of a car.
MIRROR_SHARE, UPSIDE_DOWN_SHARE, SIDEWAYS_SHARE = 0.5, 0.15, 0.15
# A scene is sometimes shown without its snow, and in other colours, so that its look cannot give the snow away.
WITHOUT_SNOW_SHARE, INVERTED_CHROMA_SHARE = 0.1, 0.3


class Clips(NamedTuple):
    """Planes are frames × clips × channels × rows × columns, uint8."""

    luma: Tensor
    chroma: Tensor
    clear_luma: Tensor
    clear_chroma: Tensor
    flake_share: Tensor
    """1 × clips"""


class SamplePool:
    """What a round gets depends only on the seed and the round's number, so a resumed run sees the same data."""

    def __init__(self, make: Callable[[np.random.Generator], Sample], recipe: Recipe, device: torch.device) -> None:
        self._make, self._recipe, self._device = make, recipe, device
        self._held: dict[int, Clips] = {}

    def batches(self, round_number: int, rng: np.random.Generator) -> list[Clips]:
        data, training = self._recipe.data, self._recipe.training
        per_round = training.batch * training.batches_per_round
        end = 2 * per_round + int(round_number * per_round / data.reuse)
        start = max(0, end - data.pool)
        self._held = {index: held for index, held in self._held.items() if index >= start}
        draws = rng.integers(start, end, (training.batches_per_round, training.batch)).tolist()
        return [_joined([_varied(self._sample(index), rng) for index in indices]) for indices in draws]

    def _sample(self, index: int) -> Clips:
        if index not in self._held:
            snowy, clear, flake_share = self._make(np.random.default_rng([self._recipe.seed, 1, index]))
            parts = snowy.luma[:, None], snowy.chroma, clear.luma[:, None], clear.chroma, np.full(1, flake_share, "f")
            self._held[index] = Clips(*(torch.from_numpy(part[:, None]).to(self._device) for part in parts))
        return self._held[index]


def _joined(clips: list[Clips]) -> Clips:
    return Clips(*(torch.cat(parts, 1) for parts in zip(*clips, strict=True)))


def _varied(clip: Clips, rng: np.random.Generator) -> Clips:
    flipped = [axis for axis, share in ((-1, MIRROR_SHARE), (-2, UPSIDE_DOWN_SHARE)) if rng.random() < share]
    sideways = rng.random() < SIDEWAYS_SHARE
    luma, chroma, clear_luma, clear_chroma = (p.flip(flipped).mT if sideways else p.flip(flipped) for p in clip[:4])
    for channel in np.flatnonzero(rng.random(2) < INVERTED_CHROMA_SHARE):
        for planes in (chroma, clear_chroma):
            planes[:, :, channel].clamp_(min=1).neg_()  # 256 - value, in uint8
    if rng.random() < WITHOUT_SNOW_SHARE:
        return Clips(clear_luma, clear_chroma, clear_luma, clear_chroma, torch.zeros_like(clip.flake_share))
    return Clips(luma, chroma, clear_luma, clear_chroma, clip.flake_share)
