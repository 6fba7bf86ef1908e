"""What the video networks are asked to minimise."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from desnow.configs.recipe import TrainingRecipe
from desnow.model.cells import CELL_CHROMA, CELL_LUMA, CHANGE_UNIT_LEVELS, PICTURE_UNIT_LEVELS
from desnow.model.networks import VideoNetwork
from desnow.model.training.pool import Clips

MOVING_LEVELS = 15
UNTOUCHED_LEVELS = 4
CHROMA_WEIGHT = 0.5
ERROR_FLOOR = 0.5  # in squared levels, like the next
SNOW_ERROR_FLOOR = 13
ERROR_POWER = 0.4
DETECTION_WEIGHT = 0.06
SNOW_FREE_WEIGHT = 4
PLAIN_FLAKE_SHARE = 0.003  # fainter snow than this is not fully expected to be detected


class VideoLoss:
    def __init__(self, network: VideoNetwork, recipe: TrainingRecipe) -> None:
        self._network, self._recipe = network, recipe
        # From one frame, falling snow cannot be told from lying snow.
        self._first_scored = 0 if network.look_ahead else 1
        self._scored = torch.compile(self._score, dynamic=False, disable=not recipe.compile)

    def steps(self, frames: int) -> int:
        return math.ceil((frames - self._first_scored) / self._recipe.frames_per_step)

    def play(self, batch: Clips) -> Iterator[Tensor]:
        """Run the network through a batch of clips, and yield a loss for every few frames. History carries on
        between them; gradients do not.

        Each clip's error is taken relative to its snow, so faint snow matters as much as heavy. The loss is a root of
        that: a logarithm would make the rare large error, an erased car, nearly free.
        """
        network, recipe = self._network, self._recipe
        frames, clips, _, height, width = batch.snowy[0].shape
        dtype = torch.bfloat16 if recipe.mixed_precision else torch.float32
        state: Any = network.initial_state(clips, height, width)
        state = state._make(part.to(dtype, memory_format=torch.channels_last) for part in state)
        share = batch.flake_share.view(-1, 1, 1, 1)
        snowing = (share > 0).float()
        certainty = torch.where(share > 0, (share / PLAIN_FLAKE_SHARE).clamp(max=1), SNOW_FREE_WEIGHT)
        snow_error = (batch.snowy[0][::4].float() - batch.clear[0][::4]).square().mean((0, 2, 3, 4)) + SNOW_ERROR_FLOOR

        def packed(side: tuple[Tensor, ...], time: int) -> Tensor:
            """Past its end, a clip's last frame is repeated, as the pipeline does it."""
            with self._precision(share):
                return network.pack(*(plane[min(time, frames - 1)].to(dtype) for plane in side))

        shown = [packed(batch.snowy, time) for time in range(self._first_scored + network.look_ahead)]
        for picture in shown:
            with torch.no_grad(), self._precision(share):
                state, _, _ = network.advance(picture, state)
        clear = packed(batch.clear, 0)
        for first in range(self._first_scored, frames, recipe.frames_per_step):
            errors, misses = [], []
            for time in range(first, min(first + recipe.frames_per_step, frames)):
                shown.append(packed(batch.snowy, time + network.look_ahead))
                last_clear, clear = clear, packed(batch.clear, time)
                state, error, logit = self._scored(shown[-1], state, shown[time], clear, last_clear)
                errors.append(error)
                misses.append(functional.binary_cross_entropy_with_logits(logit, snowing.expand_as(logit), certainty))
            relative_error = (torch.stack(errors).mean(0) + ERROR_FLOOR) / snow_error
            yield relative_error.pow(ERROR_POWER).mean() + DETECTION_WEIGHT * torch.stack(misses).mean()
            state = state._make(part.detach() for part in state)

    def _score(
        self, newest: Tensor, state: Any, snowy: Tensor, clear: Tensor, last_clear: Tensor
    ) -> tuple[Any, Tensor, Tensor]:
        """Pixels where the scene moves weigh more, since erasing a mover is worse than leaving a flake; and more
        again if no flake touched them."""
        with self._precision(snowy):
            after, correction, logit = self._network.advance(newest, state)
        snow = (snowy - clear).float() * PICTURE_UNIT_LEVELS
        is_moving = (clear - last_clear).abs() > MOVING_LEVELS / PICTURE_UNIT_LEVELS
        extra = self._recipe.movers_weight + self._recipe.harm_weight * (snow.abs() < UNTOUCHED_LEVELS)
        error = ((snow + correction * CHANGE_UNIT_LEVELS).square() * (1 + extra * is_moving)).mean((2, 3))
        luma, chroma = error.split([CELL_LUMA, CELL_CHROMA], 1)
        return after, luma.mean(1) + CHROMA_WEIGHT * chroma.mean(1), logit.float()

    def _precision(self, like: Tensor) -> torch.autocast:
        return torch.autocast(like.device.type, torch.bfloat16, enabled=self._recipe.mixed_precision)
