"""The convolutional encoder, and scale-aware feature aggregation (section 3.1)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from desnow.model.snowformer.layers import ChannelGate, convolution, depthwise

EPSILON = 1e-5


class ScaleNorm(nn.Module):
    """Divides each pixel by the standard deviation of its channels. Unlike LayerNorm, it does not centre them."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, features: Tensor) -> Tensor:
        wide = features.float()  # squares overflow float16
        variance = (wide - wide.mean(1, keepdim=True)).square().mean(1, keepdim=True)
        return (wide * (variance + EPSILON).rsqrt() * self.weight[:, None, None]).to(features.dtype)


class EncoderBlock(nn.Module):
    def __init__(self, width: int, expansion: int) -> None:
        super().__init__()
        inner = expansion * width
        self.expand = convolution(width, inner) if expansion > 1 else nn.Identity()
        self.first = depthwise(inner)
        self.norm = ScaleNorm(inner)
        self.second = depthwise(inner)
        self.gate = ChannelGate(inner, inner // 4, bias=True, leak=0.01)
        self.project = convolution(inner, width)

    def forward(self, features: Tensor) -> Tensor:
        inner = functional.gelu(self.norm(self.first(self.expand(features))))
        branch: Tensor = self.project(self.gate(self.second(inner)))
        return features + branch


class Encoder(nn.Module):
    def __init__(self, widths: Sequence[int], blocks: Sequence[int]) -> None:
        super().__init__()
        self.stem = convolution(3, widths[0], 3, bias=False)
        self.levels = nn.ModuleList(
            nn.Sequential(*(EncoderBlock(widths[level], expansion=2 if level else 1) for _ in range(count)))
            for level, count in enumerate(blocks)
        )
        self.downs = nn.ModuleList(
            convolution(widths[level], widths[level + 1], 3, stride=2, bias=False) for level in range(len(blocks))
        )

    def forward(self, picture: Tensor) -> tuple[list[Tensor], Tensor]:
        """Each level's features, finest first, and the map at a sixteenth of the picture's size that follows them."""
        features, by_level = self.stem(picture), []
        for blocks, down in zip(self.levels, self.downs, strict=True):
            by_level.append(blocks(features))
            features = down(by_level[-1])
        return by_level, features


class ScaleAwareAggregation(nn.Module):
    """Equation 2: each level's strongest responses, pooled to the coarsest size, are added to the coarsest map."""

    def __init__(self, widths: Sequence[int], latent_width: int) -> None:
        super().__init__()
        self.projections = nn.ModuleList(convolution(width, latent_width) for width in widths)

    def forward(self, by_level: list[Tensor], coarsest: Tensor) -> Tensor:
        for level, projection in enumerate(self.projections):
            coarsest = coarsest + projection(functional.max_pool2d(by_level[level], 16 >> level))
        return coarsest
