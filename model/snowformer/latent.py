"""The transformer blocks at the coarsest level, where every pixel attends to every other."""

import math

from torch import Tensor, nn

from desnow.model.snowformer.layers import attend, convolution, depthwise


class LatentBlock(nn.Module):
    """There is no skip connection around the attention: the authors' weights were trained without one."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(width)
        self.queries = nn.Linear(width, width, bias=False)
        self.keys_values = nn.Linear(width, 2 * width, bias=False)
        self.project = convolution(width, width)
        self.nearby = depthwise(width)
        self.feed_norm = nn.LayerNorm(width)
        self.expand = convolution(width, 2 * width)
        self.near = depthwise(2 * width, 3)
        self.far = depthwise(2 * width, 5)
        self.reduce = convolution(width, width)
        self.apply(_initialise)

    def forward(self, features: Tensor) -> Tensor:
        pixels = self.attention_norm(features.permute(0, 2, 3, 1))
        tokens = pixels.flatten(1, 2)
        attended = attend(self.queries(tokens), *self.keys_values(tokens).chunk(2, -1)).reshape(pixels.shape)
        mixed: Tensor = self.project(attended.permute(0, 3, 1, 2)) + self.nearby(pixels.permute(0, 3, 1, 2))

        wide = self.expand(self.feed_norm(mixed.permute(0, 2, 3, 1)).permute(0, 3, 1, 2))
        signal, gate = (wide + self.near(wide) + self.far(wide)).chunk(2, 1)
        fed: Tensor = self.reduce(signal * gate)
        return mixed + fed


def _initialise(layer: nn.Module) -> None:
    if isinstance(layer, nn.Linear):
        nn.init.normal_(layer.weight, std=0.02)
    elif isinstance(layer, nn.Conv2d) and layer.bias is not None:
        fan_out = math.prod(layer.kernel_size) * layer.out_channels // layer.groups
        nn.init.normal_(layer.weight, std=math.sqrt(2 / fan_out))
        nn.init.zeros_(layer.bias)
