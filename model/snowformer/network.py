"""The whole network, as in the paper's figure 3."""

import math

import torch
from torch import Tensor, nn

from desnow.configs.recipe import SnowFormerRecipe
from desnow.model.snowformer.decoder import ContextInteraction, DecoderLevel, LocalInteraction
from desnow.model.snowformer.encoder import Encoder, ScaleAwareAggregation
from desnow.model.snowformer.latent import LatentBlock
from desnow.model.snowformer.layers import ChannelGate, convolution
from desnow.model.snowformer.refinement import RefinementHead

SIZE_MULTIPLE = 64
FULL_RATE_INPUTS = 64
GATE_RATE = 0.02


class SnowFormer(nn.Module):
    """A component that the recipe switches off is built with no parts, and so passes its input on."""

    def __init__(self, recipe: SnowFormerRecipe) -> None:
        super().__init__()
        widths, latent_width = recipe.widths, recipe.widths[-1]
        enabled = {LocalInteraction: recipe.local_interaction, ContextInteraction: recipe.context_interaction}
        in_turn = list(enabled) * max(recipe.decoder_blocks)
        self.encoder = Encoder(widths, recipe.encoder_blocks)
        self.aggregation = ScaleAwareAggregation(widths[:-1] if recipe.aggregation else (), latent_width)
        self.latent = nn.Sequential(*(LatentBlock(latent_width) for _ in range(recipe.latent_blocks)))
        self.decoder = nn.ModuleList(
            DecoderLevel(widths[level + 1], widths[level], latent_width, [k for k in in_turn[:count] if enabled[k]])
            for level, count in enumerate(recipe.decoder_blocks)
        )
        self.refinement = RefinementHead(widths, recipe.refinement_blocks if recipe.refinement else ())
        self.output = convolution(widths[0], 3, 3)

    @torch.no_grad()
    def start_from_detail(self) -> None:
        """Initial weights for a short run. Flakes are faint detail on a bright picture, which default weights take
        thousands of steps to bring out. So most of the stem's filters start blind to flat colour, with a high gain."""
        filters = self.encoder.stem.weight[4:]
        filters += torch.randn_like(filters[:, :1]) * 0.15
        filters -= filters.mean((2, 3), keepdim=True)
        filters *= 6
        for weight in self.output.parameters():
            weight.zero_()

    def rate_scales(self) -> dict[Tensor, float]:
        """Factors on Muon's learning rate. At one rate for all, wide layers grow until the gates after them saturate,
        and the gates learn to switch whole tiles off before the rest has learned to find a flake in a busy scene."""
        scales: dict[Tensor, float] = {}
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                scales[layer.weight] = math.sqrt(FULL_RATE_INPUTS / layer.weight[0].numel())
            elif isinstance(layer, nn.ConvTranspose2d):
                scales[layer.weight] = math.sqrt(FULL_RATE_INPUTS / (4 * layer.in_channels))
        gates = (layer for layer in self.modules() if isinstance(layer, ChannelGate))
        scales |= dict.fromkeys((weight for gate in gates for weight in gate.parameters()), GATE_RATE)
        return scales | {self.output.weight: 0.1, self.encoder.stem.weight: 3}

    def initial_state(self, batch: int, height: int, width: int) -> tuple[()]:
        return ()

    def correction(self, picture: Tensor) -> Tensor:
        """What to add to N×3×H×W RGB in 0..1. H and W are multiples of 64."""
        encoded, coarsest = self.encoder(picture)
        latent = self.latent(self.aggregation(encoded, coarsest))
        decoded = [latent]
        for level in reversed(range(len(encoded))):
            decoded.insert(0, self.decoder[level](decoded[0], encoded[level], latent))
        change: Tensor = self.output(self.refinement(encoded, decoded))
        return change

    def forward(self, rgb: Tensor, strength: Tensor) -> tuple[Tensor]:
        """The correction as the pipeline takes it: in and out are in 8-bit levels. Strength is N×1×1×1."""
        return (self.correction(rgb / 255) * (255 * strength),)
