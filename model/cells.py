"""What the video networks are made of. They work on cells of 4×4 pixels, each packed into 24 channels (16 Y, 4 U, 4 V),
so nothing runs at full resolution."""

import torch
from torch import Tensor, nn
from torch.nn import functional

CELL_LUMA, CELL_CHROMA = 16, 8
CELL = CELL_LUMA + CELL_CHROMA
SIZE_MULTIPLE = 16

# Powers of two, so that 8-bit pixels and their differences stay exact in bf16 and fp16.
PICTURE_UNIT_LEVELS = 64
CHANGE_UNIT_LEVELS = 16
CHANGES_PER_PICTURE_UNIT = PICTURE_UNIT_LEVELS / CHANGE_UNIT_LEVELS


class CellUNet(nn.Module):
    """Three levels, at a quarter, an eighth and a sixteenth of the frame's size."""

    def add_levels(self, widths: tuple[int, int, int], depths: tuple[int, int, int]) -> None:
        """Not in the constructor, since a stored optimiser knows weights by their order."""
        fine, middle, coarse = widths
        self.look_around = _layers(fine, depths[0])
        self.down_middle = _down(fine, middle, depths[1])
        self.down_coarse = _down(middle, coarse, depths[2])
        self.recall = mixer(coarse, coarse, gain=0.5)
        self.merge_coarse = _layers(coarse)
        self.up_middle = nn.Conv2d(coarse, middle, 1)
        self.merge_middle = _layers(middle)
        self.up_fine = nn.Conv2d(middle, fine, 1) if middle != fine else nn.Identity()
        self.merge_fine = nn.Sequential(mixer(fine, fine, gain=0.45, diagonal=1, bias=True), nn.ReLU())

    def features(self, seen: Tensor, memory: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The finest features, then the coarsest: with `memory` taken in, and from this frame alone."""
        fine = self.look_around(seen.relu())
        middle = self.down_middle(fine)
        fresh = self.down_coarse(middle)
        coarse = self.merge_coarse(fresh + self.recall(memory))
        middle = self.merge_middle(middle + _double(self.up_middle(coarse)))
        return self.merge_fine(fine + _double(self.up_fine(middle))), coarse, fresh


class Packing(nn.Module):
    """Packing is a fixed convolution: runtimes then keep their own memory layout, which halves CPU time."""

    def __init__(self) -> None:
        super().__init__()
        cells = torch.eye(CELL)
        luma_cells = cells[:, :CELL_LUMA].reshape(CELL, 4, 4, 1).transpose(1, 2)
        self.pack_luma = _FixedConvolution(luma_cells / PICTURE_UNIT_LEVELS, -2)
        self.pack_chroma = _FixedConvolution(cells[:, CELL_LUMA:].reshape(CELL, 2, 2, 2) / PICTURE_UNIT_LEVELS, -2)
        self.unpack_luma = _FixedConvolution(cells[:CELL_LUMA, :, None, None] * CHANGE_UNIT_LEVELS)
        self.unpack_chroma = _FixedConvolution(cells[CELL_LUMA:, :, None, None] * CHANGE_UNIT_LEVELS)

    def pack(self, luma: Tensor, chroma: Tensor) -> Tensor:
        # Four pixels of a row, read as four channels, are channels-last as they lie in memory.
        runs = luma.reshape(luma.shape[0], luma.shape[2], -1, 4).permute(0, 3, 1, 2)
        picture: Tensor = self.pack_luma(runs) + self.pack_chroma(chroma)
        return picture

    def unpack(self, correction: Tensor) -> tuple[Tensor, Tensor]:
        """A packed correction as luma and chroma planes, in 8-bit levels."""
        return _spread(self.unpack_luma(correction), 4), _spread(self.unpack_chroma(correction), 2)


class _FixedConvolution(nn.Module):
    """Moves values between pixels and channels. `offset` is added to each channel that receives one."""

    weight: Tensor
    bias: Tensor

    def __init__(self, weight: Tensor, offset: float = 0) -> None:
        super().__init__()
        self.register_buffer("weight", weight.contiguous())
        self.register_buffer("bias", weight.flatten(1).any(1) * float(offset))

    def forward(self, planes: Tensor) -> Tensor:
        return functional.conv2d(planes, self.weight, self.bias, stride=self.weight.shape[2:])


def detail_filter() -> nn.Module:
    """From a packed picture to each sample less its cell's mean, in units of change. A trace of the colour stays."""
    luma, chroma = torch.full((CELL_LUMA, CELL_LUMA), 1 / 16), torch.full((4, 4), 3 / 16)
    means = torch.block_diag(luma, chroma, chroma)
    return _FixedConvolution((torch.eye(CELL) - means)[:, :, None, None] * CHANGES_PER_PICTURE_UNIT)


def softened(change: Tensor) -> Tensor:
    """Within ±2, so that a faint flake is seen as well as a headlight."""
    return change / (change.abs() * 0.5 + 0.5)


def mixer(inputs: int, outputs: int, gain: float, diagonal: float = 0, bias: bool = False) -> nn.Conv2d:
    return _initialised(nn.Conv2d(inputs, outputs, 1, bias=bias), gain, diagonal)


def head(width: int, bias: float) -> nn.Conv2d:
    """One value for each of a cell's samples. It starts as `bias`."""
    layer = nn.Conv2d(width, CELL, 1)
    nn.init.zeros_(layer.weight)
    assert layer.bias is not None
    nn.init.constant_(layer.bias, bias)
    return layer


@torch.no_grad()
def _initialised(layer: nn.Conv2d, gain: float, diagonal: float = 0) -> nn.Conv2d:
    """Random weights about a multiple of the identity, so that each pixel's own value reaches the heads at once."""
    nn.init.kaiming_normal_(layer.weight, nonlinearity="linear").mul_(gain)
    centre = layer.kernel_size[0] // 2
    layer.weight[:, :, centre, centre] += diagonal * torch.eye(layer.out_channels, layer.in_channels)
    return layer


def _layers(width: int, count: int = 1) -> nn.Sequential:
    convolutions = (_initialised(nn.Conv2d(width, width, 3, padding=1), gain=0.5, diagonal=1) for _ in range(count))
    return nn.Sequential(*(part for convolution in convolutions for part in (convolution, nn.ReLU())))


def _down(inputs: int, outputs: int, depth: int) -> nn.Sequential:
    halve = _initialised(nn.Conv2d(inputs, outputs, 2, stride=2), gain=1)
    return nn.Sequential(halve, nn.ReLU(), *_layers(outputs, depth))


def _spread(cells: Tensor, side: int) -> Tensor:
    """`pixel_shuffle`, as the one transposition of channels-last memory that runtimes do fastest."""
    batch, _, rows, columns = cells.shape
    blocks = cells.permute(0, 2, 3, 1).reshape(batch, rows, columns, -1, side, side)
    return blocks.permute(0, 3, 1, 4, 2, 5).reshape(batch, -1, rows * side, columns * side)


def _double(features: Tensor) -> Tensor:
    doubled: Tensor = functional.interpolate(features, scale_factor=2.0)
    return doubled
