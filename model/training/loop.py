"""The training loop, for every network and every source of samples."""

import math
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.tensorboard import SummaryWriter

from desnow.configs.recipe import Recipe
from desnow.model.colour import ColourCoding
from desnow.model.descriptor import Model
from desnow.model.errors import DesnowError
from desnow.model.metrics import Scores, mean_scores, score_clip
from desnow.model.networks import build_network, describe_network, load_network
from desnow.model.planes import Planes
from desnow.model.quality import QualityNetwork
from desnow.model.snowformer.network import SnowFormer
from desnow.model.training.checkpoint import CHECKPOINT_FILE, Checkpoint
from desnow.model.training.optimiser import Optimiser
from desnow.model.training.pool import Clips, MakeSample, SamplePool
from desnow.model.training.still_loss import StillLoss
from desnow.model.training.team import Team
from desnow.model.training.video_loss import VideoLoss


class Material(NamedTuple):
    """What a run learns from, and what it is validated on."""

    learned: MakeSample
    held_out: MakeSample
    identity: str
    """A run carries on only with the material that it began with."""


class Trainer:
    """Trains in `folder`, carrying on from the checkpoint there if there is one."""

    def __init__(
        self, recipe: Recipe, material: Material, folder: Path, team: Team, start: Model | None = None
    ) -> None:
        if recipe.training.batch % team.size:
            raise DesnowError(f"training.batch must be a multiple of the number of processes, {team.size}")
        self._recipe, self._material, self._folder, self._team = recipe, material, folder, team
        self._pool = SamplePool(material.learned, recipe, team)

        torch.manual_seed(recipe.seed)
        self.network = network = build_network(recipe.network)
        if isinstance(network, SnowFormer) and not start and recipe.training.optimiser == "muon":
            network.start_from_detail()
        network.to(team.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        training = recipe.training
        self._loss = StillLoss(network, training) if isinstance(network, SnowFormer) else VideoLoss(network, training)
        self._optimiser = Optimiser(network, training, team)
        self._checkpoint = Checkpoint(folder / CHECKPOINT_FILE, recipe, material.identity, network, self._optimiser)
        self.rounds_done = self._checkpoint.restore(team)
        if start and not self.rounds_done:
            is_first_stage = isinstance(network, QualityNetwork) and start.descriptor.network != recipe.network
            network.get_submodule("first" if is_first_stage else "").load_state_dict(load_network(start).state_dict())

    def rounds(self) -> Iterator[Scores | None]:
        """Train to the end. Yields after each round, once it is saved: validation scores, if it had them."""
        while self.rounds_done < self._recipe.training.rounds:
            loss = self._train_round()
            if not math.isfinite(loss):
                raise DesnowError(f"training diverged in round {self.rounds_done + 1}: lower learning_rate")
            self.rounds_done += 1
            yield self._record(loss) if self._team.leads else None

    def _train_round(self) -> float:
        """Batches advance in random order, so that momentum spans many scenes and not one batch's frames."""
        rng = np.random.default_rng([self._recipe.seed, 0, self.rounds_done])
        batches = self._pool.batches(self.rounds_done)
        players = [self._loss.play(batch) for batch in batches]
        steps = len(players) * self._loss.steps(frames=len(batches[0].snowy[0]))
        losses = []
        for step, turn in enumerate(rng.permutation(steps) % len(players), self.rounds_done * steps):
            loss = next(players[turn])
            self._optimiser.step(loss, step, self._recipe.training.rounds * steps)
            losses.append(loss.detach())
        mean = torch.stack(losses).mean()
        self._team.average([mean])
        return float(mean)

    def _record(self, loss: float) -> Scores | None:
        training, scores = self._recipe.training, None
        self._log.add_scalar("loss", loss, self.rounds_done)
        if self.rounds_done % training.validate_every == 0 or self.rounds_done == training.rounds:
            scores = mean_scores(score_clip(self._restored(clip)) for clip in self._validation_clips)
            for name, value in scores.items():
                self._log.add_scalar(f"validation/{name}", value, self.rounds_done)
        self._log.flush()
        self._checkpoint.save(self.rounds_done)
        return scores

    @cached_property
    def _log(self) -> SummaryWriter:
        return SummaryWriter(self._folder / "logs", purge_step=self.rounds_done)

    @cached_property
    def _validation_clips(self) -> list[Clips]:
        seeds = ([self._recipe.seed, 2, index] for index in range(self._recipe.training.validation_clips))
        return [Clips.of(self._material.held_out(np.random.default_rng(seed)), self._team.device) for seed in seeds]

    @torch.inference_mode()
    def _restored(self, clip: Clips) -> Iterator[tuple[Planes, Planes, Planes]]:
        state = list(self.network.initial_state(1, *clip.snowy[0].shape[-2:]))
        strength = torch.ones(1, 1, 1, 1, device=self._team.device)
        frames, look_ahead = len(clip.snowy[0]), describe_network(self._recipe.network).look_ahead
        for time in range(-look_ahead, frames):
            newest = [plane[min(time + look_ahead, frames - 1)].float() for plane in clip.snowy]
            outputs = self.network(*newest, strength, *state)
            state = list(outputs[len(newest) :])
            if time >= 0:
                snowy, clear = ([plane[time].float() for plane in side] for side in (clip.snowy, clip.clear))
                yield _planes(snowy), _planes(list(map(torch.add, snowy, outputs))), _planes(clear)


def _planes(picture: list[torch.Tensor]) -> Planes:
    first, *others = (plane[0].cpu().numpy() for plane in picture)
    return (Planes(first[0], *others) if others else ColourCoding().to_planes(first.transpose(1, 2, 0))).rounded()
