"""Parts that several components share."""

from torch import Tensor, nn
from torch.nn import functional

HEAD_WIDTH = 16


def convolution(inputs: int, outputs: int, side: int = 1, *, stride: int = 1, bias: bool = True) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=bias)


def depthwise(width: int, side: int = 3) -> nn.Conv2d:
    return nn.Conv2d(width, width, side, padding=side // 2, groups=width)


def attend(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None = None) -> Tensor:
    """Multi-head attention on groups × tokens × channels; the bias is heads × tokens × tokens."""
    queries, keys, values = (part.unflatten(2, (-1, HEAD_WIDTH)).transpose(1, 2) for part in (queries, keys, values))
    return functional.scaled_dot_product_attention(queries, keys, values, bias).transpose(1, 2).flatten(2)


class ChannelGate(nn.Module):
    """Channel attention: scales each channel by a factor drawn from the means of the whole map."""

    def __init__(self, width: int, hidden: int, *, bias: bool = False, leak: float = 0) -> None:
        super().__init__()
        self.squeeze = convolution(width, hidden, bias=bias)
        self.activation = nn.LeakyReLU(leak) if leak else nn.ReLU()
        self.excite = convolution(hidden, width, bias=bias)

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.excite(self.activation(self.squeeze(functional.adaptive_avg_pool2d(features, 1))))
        return features * logits.sigmoid()


class PixelGate(nn.Module):
    """Spatial attention: scales each pixel by a factor drawn from its own channels."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.squeeze = convolution(width, hidden)
        self.excite = convolution(hidden, 1)

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.excite(self.squeeze(features).relu())
        return features * logits.sigmoid()


def dual_attention(width: int, hidden: int, pairs: int) -> nn.Sequential:
    return nn.Sequential(*(gate(width, hidden) for _ in range(pairs) for gate in (ChannelGate, PixelGate)))
