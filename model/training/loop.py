"""The training loop."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from torch.utils.tensorboard import SummaryWriter

from desnow.configs.recipe import Recipe
from desnow.model.errors import DesnowError
from desnow.model.metrics import Scores, mean_scores, score_clip
from desnow.model.networks import build_network
from desnow.model.planes import Planes
from desnow.model.training.checkpoint import Checkpoint
from desnow.model.training.losses import play
from desnow.model.training.optimiser import Optimiser
from desnow.model.training.pool import SamplePool
from desnow.model.training.samples import Compress, Sample, make_sample
from desnow.model.training.scenes import SceneLibrary

HELD_OUT_EVERY = 20


class Trainer:
    """Trains in `folder`, carrying on from the checkpoint there if there is one for the same `footage_id`."""

    def __init__(
        self,
        recipe: Recipe,
        footage: Sequence[Planes],
        footage_id: str,
        compress: Compress,
        folder: Path,
        device: torch.device,
    ) -> None:
        self._recipe, self._folder, self._device = recipe, folder, device
        # With few files none can be spared, and validation sees the same scenes under other snow.
        held_out = footage[HELD_OUT_EVERY - 1 :: HELD_OUT_EVERY] or footage
        learned = [item for number, item in enumerate(footage, 1) if number % HELD_OUT_EVERY]
        make = partial(make_sample, recipe=recipe.data, compress=compress)
        self._make_held_out = partial(make, library=SceneLibrary(held_out))
        self._pool = SamplePool(partial(make, library=SceneLibrary(learned)), recipe, device)

        torch.manual_seed(recipe.seed)
        self.network = build_network(recipe.network)
        self.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._optimiser = Optimiser(self.network, recipe.training)
        self._checkpoint = Checkpoint(folder / "checkpoint.pt", recipe, footage_id, self.network, self._optimiser)
        self.rounds_done = self._checkpoint.restore()

    def rounds(self) -> Iterator[Scores | None]:
        """Train to the end. Yields after each round, once it is saved: validation scores, if it had them."""
        training = self._recipe.training
        self._folder.mkdir(parents=True, exist_ok=True)
        with SummaryWriter(self._folder / "logs", purge_step=self.rounds_done + 1) as log:
            while self.rounds_done < training.rounds:
                loss = self._train_round()
                if not math.isfinite(loss):
                    raise DesnowError(f"training diverged in round {self.rounds_done + 1}: lower learning_rate")
                self.rounds_done += 1
                log.add_scalar("loss", loss, self.rounds_done)
                scores = None
                if self.rounds_done % training.validate_every == 0 or self.rounds_done == training.rounds:
                    scores = mean_scores(score_clip(self._restored(sample)) for sample in self._validation_samples)
                    for name, value in scores.items():
                        log.add_scalar(f"validation/{name}", value, self.rounds_done)
                self._checkpoint.save(self.rounds_done)
                yield scores

    def _train_round(self) -> float:
        """Batches advance in random order, so that momentum spans many scenes and not one batch's frames."""
        training, rng = self._recipe.training, np.random.default_rng([self._recipe.seed, 0, self.rounds_done])
        players = [play(self.network, batch, training) for batch in self._pool.batches(self.rounds_done, rng)]
        steps = len(players) * math.ceil((self._recipe.data.frames - 1) / training.frames_per_step)
        losses = []
        for step, turn in enumerate(rng.permutation(steps) % len(players), self.rounds_done * steps):
            loss = next(players[turn])
            self._optimiser.step(loss, step, training.rounds * steps)
            losses.append(loss.detach())
        return float(torch.stack(losses).mean())

    @cached_property
    def _validation_samples(self) -> list[Sample]:
        count = self._recipe.training.validation_clips
        return [self._make_held_out(np.random.default_rng([self._recipe.seed, 2, index])) for index in range(count)]

    @torch.inference_mode()
    def _restored(self, sample: Sample) -> Iterator[tuple[Planes, Planes, Planes]]:
        state = list(self.network.initial_state(1, *sample.snowy.luma.shape[1:]))
        strength = torch.ones(1, 1, 1, 1, device=self._device)
        for time in range(len(sample.snowy.luma)):
            snowy = sample.snowy.at(time)
            luma, chroma = (torch.from_numpy(plane).to(self._device).float() for plane in snowy)
            luma_change, chroma_change, *state = self.network(luma[None, None], chroma[None], strength, *state)
            restored = Planes((luma + luma_change[0, 0]).cpu().numpy(), (chroma + chroma_change[0]).cpu().numpy())
            yield snowy, restored.rounded(), sample.clear.at(time)
