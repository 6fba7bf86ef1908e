"""What SnowFormer is asked to minimise: the paper's equations 8 to 10."""

import math
from collections.abc import Iterator
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor
from torch.nn import functional

from desnow.configs.recipe import TrainingRecipe
from desnow.model.errors import DesnowError
from desnow.model.snowformer.network import SnowFormer
from desnow.model.training.pool import Clips


class StillLoss:
    def __init__(self, network: SnowFormer, recipe: TrainingRecipe) -> None:
        self._recipe = recipe
        self._correction = torch.compile(network.correction, dynamic=False, disable=not recipe.compile)
        device = network.output.weight.device
        self._perceptual = PerceptualLoss(Path(recipe.perceptual_network), device) if recipe.perceptual_weight else None

    def steps(self, frames: int) -> int:
        return frames

    def play(self, batch: Clips) -> Iterator[Tensor]:
        """Yield a loss for each frame of a batch of clips."""
        for sides in zip(*batch.snowy, *batch.clear, strict=True):
            snowy, clear = (side.contiguous(memory_format=torch.channels_last) / 255 for side in sides)
            with torch.autocast(snowy.device.type, torch.bfloat16, enabled=self._recipe.mixed_precision):
                restored = snowy + self._correction(snowy)
                unlikeness = self._perceptual(restored, clear) if self._perceptual else 0
            yield (
                psnr_loss(restored, clear, self._recipe.error_floor, self._recipe.colour_weight)
                + self._recipe.perceptual_weight * unlikeness
            )


def psnr_loss(restored: Tensor, clear: Tensor, error_floor: float, colour_weight: float = 0) -> Tensor:
    """The negative of the batch's mean PSNR. Pictures are N×3×H×W, in 0..1."""
    error = restored - clear
    error = error + (math.sqrt(1 + colour_weight) - 1) * (error - error.mean(1, keepdim=True))
    return 10 * (error.square().mean((1, 2, 3)) + error_floor).log10().mean()


class PerceptualLoss:
    """The mean L1 distance at VGG's first two convolutions, before their ReLU. As in the authors' code, pictures are
    not normalised as VGG's training was. The file's keys are torchvision's, which timm shares."""

    def __init__(self, path: Path, device: torch.device) -> None:
        if not path.is_file():
            raise DesnowError(
                f"training.perceptual_network: no file {path}: "
                "fetch it with hf download timm/vgg19.tv_in1k model.safetensors --local-dir vgg19"
            )
        try:
            with safe_open(path, "pt") as file:
                self._layers = [
                    [file.get_tensor(f"features.{index}.{part}").to(device) for part in ("weight", "bias")]
                    for index in (0, 2)
                ]
        except SafetensorError as error:
            raise DesnowError(f"training.perceptual_network: {path} is not a VGG network in safetensors") from error

    def __call__(self, restored: Tensor, clear: Tensor) -> Tensor:
        distances = []
        for weight, bias in self._layers:
            restored, clear = (functional.conv2d(side, weight, bias, padding=1) for side in (restored, clear))
            distances.append(functional.l1_loss(restored, clear))
            restored, clear = restored.relu(), clear.relu()
        return torch.stack(distances).mean()
