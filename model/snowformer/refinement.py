"""The attention refinement head (section 3.3). It has a stage for each level: four, where the paper says three."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

from desnow.model.snowformer.layers import ChannelGate, convolution, dual_attention


class RefinementBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = convolution(width, width, 3)
        self.second = convolution(width, width, 3)
        self.gate = ChannelGate(width, width // 4, bias=True)

    def forward(self, features: Tensor) -> Tensor:
        branch: Tensor = self.gate(self.second(functional.gelu(self.first(features))))
        return features + branch


class RefinementStage(nn.Module):
    """Equations 6 and 7: one level's features, brought to full size and gated, are the cue for residual blocks."""

    def __init__(self, level: int, level_width: int, width: int, blocks: int) -> None:
        super().__init__()
        self.scale = 2**level
        self.from_encoder = convolution(level_width, width, bias=False) if level else nn.Identity()
        self.from_decoder = convolution(level_width, width, bias=False) if level else nn.Identity()
        self.gates = dual_attention(width, 1, pairs=2)
        self.blocks = nn.Sequential(*(RefinementBlock(width) for _ in range(blocks)))
        self.close = convolution(width, width, 3, bias=False)

    def forward(self, features: Tensor, encoded: Tensor, decoded: Tensor) -> Tensor:
        # Enlarging and projecting are both linear, so the cheap order gives the same result as the paper's.
        cue = self.from_encoder(encoded) + self.from_decoder(decoded)
        if self.scale > 1:
            cue = functional.interpolate(cue, scale_factor=float(self.scale), mode="bilinear")
        features = features + self.gates(cue)
        refined: Tensor = features + self.close(self.blocks(features))
        return refined


class RefinementHead(nn.Module):
    def __init__(self, widths: Sequence[int], blocks: Sequence[int]) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            RefinementStage(level, widths[level], widths[0], count) for level, count in enumerate(blocks)
        )

    def forward(self, encoded: list[Tensor], decoded: list[Tensor]) -> Tensor:
        features = decoded[0]
        for level, stage in enumerate(self.stages):
            features = stage(features, encoded[level], decoded[level])
        return features
