"""The `fast` network: a small recurrent U-Net that mends each frame from what earlier frames showed behind the snow.

It works on cells of 4×4 pixels, each packed into 24 channels (16 Y, 4 U, 4 V), so nothing runs at full resolution.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

CELL_LUMA, CELL_CHROMA = 16, 8
CELL = CELL_LUMA + CELL_CHROMA
SIZE_MULTIPLE = 16

# Powers of two, so that 8-bit pixels and their differences stay exact in bf16 and fp16.
PICTURE_UNIT_LEVELS = 64
CHANGE_UNIT_LEVELS = 16

BACKGROUND_RATE = 1 / 8
MEMORY_RATE = 1 / 4

SNOWFALL_RAMP = (0.1, 0.25)
SNOWFALL_DECAY = 0.9


class State(NamedTuple):
    """What one stream carries from frame to frame. All zeros means that nothing has been seen yet."""

    picture: Tensor
    """The last frame, packed."""
    correction: Tensor
    """The last correction, packed. It is kept apart from the frame, as their sum would lose precision in bf16."""
    background: Tensor
    """A slow average of the results, less the last frame. It shows the scene behind flakes that hardly move."""
    memory: Tensor
    """An average of recent features at a sixteenth of the frame's size. It does not feed itself, so it cannot latch."""
    snowfall: Tensor
    """The share of the picture where snow was lately seen to fall."""
    primed: Tensor
    """1 once there is a last frame."""


class FastNetwork(nn.Module):
    def __init__(self, widths: tuple[int, int, int]) -> None:
        super().__init__()
        fine, middle, coarse = widths
        # Packing is a fixed convolution: runtimes then keep their own memory layout, which halves CPU time.
        cells = torch.eye(CELL)
        luma_cells = cells[:, :CELL_LUMA].reshape(CELL, 4, 4, 1).transpose(1, 2)
        self.pack_luma = FixedConvolution(luma_cells / PICTURE_UNIT_LEVELS, -2)
        self.pack_chroma = FixedConvolution(cells[:, CELL_LUMA:].reshape(CELL, 2, 2, 2) / PICTURE_UNIT_LEVELS, -2)
        self.unpack_luma = FixedConvolution(cells[:CELL_LUMA, :, None, None] * CHANGE_UNIT_LEVELS)
        self.unpack_chroma = FixedConvolution(cells[CELL_LUMA:, :, None, None] * CHANGE_UNIT_LEVELS)

        self.read_picture = _mixer(CELL, fine, gain=0.15, bias=True)
        self.read_last_frame = _mixer(CELL, fine, gain=0.3)
        self.read_last_result = _mixer(CELL, fine, gain=0.2, diagonal=-1)
        self.read_background = _mixer(CELL, fine, gain=0.4)
        self.look_around = _layer(fine)
        self.down_middle = _down(fine, middle)
        self.down_coarse = _down(middle, coarse)
        self.recall = _mixer(coarse, coarse, gain=0.5)
        self.merge_coarse = _layer(coarse)
        self.up_middle = nn.Conv2d(coarse, middle, 1)
        self.merge_middle = _layer(middle)
        self.up_fine = nn.Conv2d(middle, fine, 1) if middle != fine else nn.Identity()
        self.merge_fine = nn.Sequential(_mixer(fine, fine, gain=0.45, diagonal=1, bias=True), nn.ReLU())

        self.gate_last_result = _head(fine, -2)
        self.gate_background = _head(fine, -3)
        self.residual = _head(fine, 0)
        self.detect_snowfall = nn.Conv2d(coarse, 1, 1)

    def rate_scales(self) -> dict[Tensor, float]:
        """Factors on the learning rate, for weights that must end up much larger or smaller than the rest."""
        gates = self.gate_last_result, self.gate_background
        layers = dict.fromkeys(gates, 4.0) | {self.residual: 0.25, self.read_picture: 0.35}
        return {next(layer.parameters()): scale for layer, scale in layers.items()}

    def initial_state(self, batch: int, height: int, width: int) -> State:
        weight = self.recall.weight
        cells, memory = (CELL, height // 4, width // 4), (len(weight), height // 16, width // 16)
        shapes = cells, cells, cells, memory, (1, 1, 1), (1, 1, 1)
        return State(*(weight.new_zeros(batch, *shape) for shape in shapes))

    def forward(self, luma: Tensor, chroma: Tensor, strength: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        """Return what to add to luma and to chroma, then the next state.

        Luma is N×1×H×W and chroma N×2×H/2×W/2, in 8-bit levels; H and W are multiples of 16. Strength is N×1×1×1.
        Where the picture as a whole shows no snowfall, the correction is exactly zero.
        """
        after, _ = self.advance(luma, chroma, State(*state))
        low, high = SNOWFALL_RAMP
        awake = ((after.snowfall - low) / (high - low)).clamp(0, 1)
        return *self.unpack(after.correction * (strength * awake)), *after

    def advance(self, luma: Tensor, chroma: Tensor, state: State) -> tuple[State, Tensor]:
        """Return the next state, whose correction is not yet gated by snowfall, and each region's snowfall logit."""
        # Four pixels of a row, read as four channels, are channels-last as they lie in memory.
        runs = luma.reshape(luma.shape[0], luma.shape[2], -1, 4).permute(0, 3, 1, 2)
        picture = self.pack_luma(runs) + self.pack_chroma(chroma)
        to_last_frame = (state.picture - picture) * (state.primed * (PICTURE_UNIT_LEVELS / CHANGE_UNIT_LEVELS))
        to_last_result = to_last_frame + state.correction
        to_background = to_last_frame + state.background

        seen = self.read_picture(picture) + self.read_last_frame(to_last_frame) + self.read_last_result(to_last_result)
        fine = self.look_around((seen + self.read_background(to_background)).relu())
        middle = self.down_middle(fine)
        coarse = self.down_coarse(middle)
        memory = state.memory * (1 - MEMORY_RATE) + coarse * MEMORY_RATE
        coarse = self.merge_coarse(coarse + self.recall(state.memory))
        middle = self.merge_middle(middle + _double(self.up_middle(coarse)))
        fine = self.merge_fine(fine + _double(self.up_fine(middle)))

        correction = self.residual(fine) + (
            self.gate_last_result(fine).sigmoid() * to_last_result
            + self.gate_background(fine).sigmoid() * to_background
        )
        background = to_background * (1 - BACKGROUND_RATE) + correction * BACKGROUND_RATE
        logit = self.detect_snowfall(coarse)
        share = logit.sigmoid().mean((2, 3), keepdim=True) * state.primed
        snowfall = torch.maximum(share, state.snowfall * SNOWFALL_DECAY)
        return State(picture, correction, background, memory, snowfall, state.primed * 0 + 1), logit

    def unpack(self, correction: Tensor) -> tuple[Tensor, Tensor]:
        """A packed correction as luma and chroma planes, in 8-bit levels."""
        return _spread(self.unpack_luma(correction), 4), _spread(self.unpack_chroma(correction), 2)


class FixedConvolution(nn.Module):
    """Moves values between pixels and channels. `offset` is added to each channel that receives one."""

    weight: Tensor
    bias: Tensor

    def __init__(self, weight: Tensor, offset: float = 0) -> None:
        super().__init__()
        self.register_buffer("weight", weight.contiguous())
        self.register_buffer("bias", weight.flatten(1).any(1) * float(offset))

    def forward(self, planes: Tensor) -> Tensor:
        return functional.conv2d(planes, self.weight, self.bias, stride=self.weight.shape[2:])


@torch.no_grad()
def _initialised(layer: nn.Conv2d, gain: float, diagonal: float = 0) -> nn.Conv2d:
    """Random weights about a multiple of the identity, so that each pixel's own value reaches the heads at once."""
    nn.init.kaiming_normal_(layer.weight, nonlinearity="linear").mul_(gain)
    centre = layer.kernel_size[0] // 2
    layer.weight[:, :, centre, centre] += diagonal * torch.eye(layer.out_channels, layer.in_channels)
    return layer


def _mixer(inputs: int, outputs: int, gain: float, diagonal: float = 0, bias: bool = False) -> nn.Conv2d:
    return _initialised(nn.Conv2d(inputs, outputs, 1, bias=bias), gain, diagonal)


def _layer(width: int) -> nn.Sequential:
    return nn.Sequential(_initialised(nn.Conv2d(width, width, 3, padding=1), gain=0.5, diagonal=1), nn.ReLU())


def _down(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(_initialised(nn.Conv2d(inputs, outputs, 2, stride=2), gain=1), nn.ReLU(), *_layer(outputs))


def _head(width: int, bias: float) -> nn.Conv2d:
    head = nn.Conv2d(width, CELL, 1)
    nn.init.zeros_(head.weight)
    assert head.bias is not None
    nn.init.constant_(head.bias, bias)
    return head


def _spread(cells: Tensor, side: int) -> Tensor:
    """`pixel_shuffle`, as the one transposition of channels-last memory that runtimes do fastest."""
    batch, _, rows, columns = cells.shape
    blocks = cells.permute(0, 2, 3, 1).reshape(batch, rows, columns, -1, side, side)
    return blocks.permute(0, 3, 1, 4, 2, 5).reshape(batch, -1, rows * side, columns * side)


def _double(features: Tensor) -> Tensor:
    doubled: Tensor = functional.interpolate(features, scale_factor=2.0)
    return doubled
