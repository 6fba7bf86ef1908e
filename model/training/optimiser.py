"""Optimisers and their schedules: Muon for matrices with AdamW for the rest, or the paper's Adam alone."""

from typing import Any

import torch
from torch import Tensor, nn

from desnow.configs.recipe import TrainingRecipe
from desnow.model.networks import Network
from desnow.model.training.team import Team

WARM_UP_STEPS = 50
DECAY_SHARE = 0.7


class Optimiser:
    """The network must be in channels-last layout, and stay on its device."""

    def __init__(self, network: Network, recipe: TrainingRecipe, team: Team) -> None:
        self._network, self._recipe, self._team = network, recipe, team
        self._kernels = _kernels(network) if recipe.optimiser == "muon" else []
        # PyTorch's Muon takes only matrices, so it gets views of the kernels.
        self._matrices = [_as_matrix(kernel.detach()) for kernel in self._kernels]
        self._parts: list[torch.optim.Optimizer]
        if recipe.optimiser == "adam":
            self._parts = [torch.optim.Adam(network.parameters(), weight_decay=recipe.weight_decay, fused=True)]
            return
        taken, scales = set(self._kernels), network.rate_scales()
        groups = [
            {"params": [matrix], "rate_scale": scale, "weight_decay": recipe.weight_decay / scale}
            for matrix, scale in zip(self._matrices, (scales.get(kernel, 1) for kernel in self._kernels), strict=True)
        ]
        others = [weight for weight in network.parameters() if weight not in taken]
        self._parts = [
            torch.optim.Muon(groups, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(others, betas=(0.9, 0.99), weight_decay=0, fused=True),
        ]

    def step(self, loss: Tensor, step: int, total_steps: int) -> None:
        self._network.zero_grad()
        loss.backward()
        self._team.average(weight.grad for weight in self._network.parameters() if weight.grad is not None)
        if self._recipe.gradient_limit:
            nn.utils.clip_grad_norm_(self._network.parameters(), self._recipe.gradient_limit)
        for kernel, matrix in zip(self._kernels, self._matrices, strict=True):
            matrix.grad = None if kernel.grad is None else _as_matrix(kernel.grad)
        for part in self._parts:
            for group in part.param_groups:
                group["lr"] = learning_rate(self._recipe, step, total_steps) * group.get("rate_scale", 1)
            part.step()

    def state_dict(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self._parts]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for part, state in zip(self._parts, states, strict=True):
            part.load_state_dict(state)


def learning_rate(recipe: TrainingRecipe, step: int, total_steps: int) -> float:
    if recipe.schedule == "cyclic":
        rise = 1 - abs(2 * (step / recipe.cycle_steps % 1) - 1)
        return recipe.learning_rate * (1 + (recipe.cycle_peak - 1) * rise)
    return recipe.learning_rate * min((step + 1) / WARM_UP_STEPS, 1, (1 - step / total_steps) / DECAY_SHARE)


def _kernels(network: nn.Module) -> list[Tensor]:
    """The weights that mix channels."""
    layers = (layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear))
    return [layer.weight for layer in layers if min(layer.weight.shape[:2]) > 1]


def _as_matrix(kernel: Tensor) -> Tensor:
    return kernel.movedim(1, -1).view(len(kernel), -1)
