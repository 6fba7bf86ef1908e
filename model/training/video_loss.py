"""What the `fast` network is asked to minimise."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

from desnow.configs.recipe import TrainingRecipe
from desnow.model.fast import FastNetwork, State
from desnow.model.training.pool import Clips

MOVING_LEVELS = 15
CHROMA_WEIGHT = 0.5
ERROR_FLOOR = 0.5  # in squared levels, like the next
SNOW_ERROR_FLOOR = 13
ERROR_POWER = 0.4
DETECTION_WEIGHT = 0.06
SNOW_FREE_WEIGHT = 4
PLAIN_FLAKE_SHARE = 0.003  # fainter snow than this is not fully expected to be detected


class VideoLoss:
    def __init__(self, network: FastNetwork, recipe: TrainingRecipe) -> None:
        self._network, self._recipe = network, recipe
        self._advance = torch.compile(network.advance, dynamic=False, disable=not recipe.compile)

    def steps(self, frames: int) -> int:
        return math.ceil((frames - 1) / self._recipe.frames_per_step)

    def play(self, batch: Clips) -> Iterator[Tensor]:
        """Run the network through a batch of clips, and yield a loss for every few frames. History carries on
        between them; gradients do not.

        Each clip's error is taken relative to its snow, so faint snow matters as much as heavy. The loss is a root of
        that: a logarithm would make the rare large error, an erased car, nearly free. Pixels where the scene moves
        weigh more, since erasing a mover is worse than leaving a flake.
        """
        network, recipe = self._network, self._recipe
        (lumas, chromas), (clear_lumas, clear_chromas) = batch.snowy, batch.clear
        frames, clips, _, height, width = lumas.shape
        dtype = torch.bfloat16 if recipe.mixed_precision else torch.float32
        state = State(
            *(part.to(dtype, memory_format=torch.channels_last) for part in network.initial_state(clips, height, width))
        )
        share = batch.flake_share.view(-1, 1, 1, 1)
        snowing = (share > 0).float()
        certainty = torch.where(share > 0, (share / PLAIN_FLAKE_SHARE).clamp(max=1), SNOW_FREE_WEIGHT)

        snow_error = (lumas[::4].float() - clear_lumas[::4]).square().mean((0, 2, 3, 4)) + SNOW_ERROR_FLOOR

        def advance(time: int) -> tuple[State, Tensor, Tensor]:
            luma, chroma = lumas[time].float(), chromas[time].float()
            with torch.autocast(luma.device.type, torch.bfloat16, enabled=recipe.mixed_precision):
                after, logit = self._advance(luma, chroma, state)
                luma_change, chroma_change = network.unpack(after.correction)
            clear = clear_lumas[time].float()
            weight = 1 + recipe.movers_weight * ((clear - clear_lumas[time - 1]).abs() > MOVING_LEVELS)
            error = ((luma - clear + luma_change).square() * weight).mean((1, 2, 3))
            error += CHROMA_WEIGHT * (chroma - clear_chromas[time] + chroma_change).square().mean((1, 2, 3))
            return (
                after,
                error,
                functional.binary_cross_entropy_with_logits(logit.float(), snowing.expand_as(logit), certainty),
            )

        # With no history, falling snow cannot be told from lying snow, so the first frame is not scored.
        with torch.no_grad():
            state, _, _ = advance(0)
        for first in range(1, frames, recipe.frames_per_step):
            errors, misses = [], []
            for time in range(first, min(first + recipe.frames_per_step, frames)):
                state, error, miss = advance(time)
                errors.append(error)
                misses.append(miss)
            relative_error = (torch.stack(errors).mean(0) + ERROR_FLOOR) / snow_error
            yield relative_error.pow(ERROR_POWER).mean() + DETECTION_WEIGHT * torch.stack(misses).mean()
            state = State(*(part.detach() for part in state))
