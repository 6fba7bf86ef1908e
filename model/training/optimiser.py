"""Muon for the convolutions' kernels and AdamW for the rest, on one schedule."""

from typing import Any

import torch
from torch import Tensor, nn

from desnow.configs.recipe import TrainingRecipe
from desnow.model.fast import FastNetwork

WARM_UP_STEPS = 50
DECAY_SHARE = 0.7


class Optimiser:
    """The network must be in channels-last layout, and stay on its device."""

    def __init__(self, network: FastNetwork, recipe: TrainingRecipe) -> None:
        self._network, self._peak_rate = network, recipe.learning_rate
        self._kernels = [weight for weight in network.parameters() if _is_kernel(weight)]
        # PyTorch's Muon takes only matrices, so it gets views of the kernels.
        self._matrices = [_as_matrix(kernel.detach()) for kernel in self._kernels]
        others = [weight for weight in network.parameters() if not _is_kernel(weight)]
        scales = [network.rate_scales().get(kernel, 1) for kernel in self._kernels]
        groups = [
            {"params": [matrix], "rate_scale": scale, "weight_decay": recipe.weight_decay / scale}
            for matrix, scale in zip(self._matrices, scales, strict=True)
        ]
        self._parts = [
            torch.optim.Muon(groups, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(others, betas=(0.9, 0.99), weight_decay=0, fused=True),
        ]

    def step(self, loss: Tensor, step: int, total_steps: int) -> None:
        self._network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self._network.parameters(), 1)
        for kernel, matrix in zip(self._kernels, self._matrices, strict=True):
            matrix.grad = None if kernel.grad is None else _as_matrix(kernel.grad)
        rate = self._peak_rate * min((step + 1) / WARM_UP_STEPS, 1, (1 - step / total_steps) / DECAY_SHARE)
        for part in self._parts:
            for group in part.param_groups:
                group["lr"] = rate * group.get("rate_scale", 1)
            part.step()

    def state_dict(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self._parts]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for part, state in zip(self._parts, states, strict=True):
            part.load_state_dict(state)


def _is_kernel(weight: Tensor) -> bool:
    return weight.ndim == 4 and len(weight) > 1


def _as_matrix(kernel: Tensor) -> Tensor:
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)
