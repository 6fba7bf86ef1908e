"""The decoder: local interaction, and local-global context interaction with scale-aware queries (section 3.2)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from desnow.model.snowformer.layers import HEAD_WIDTH, ChannelGate, attend, convolution, dual_attention

WINDOW = 8
OFFSETS = 2 * WINDOW - 1


def offset_index() -> Tensor:
    """For each query and key in a window, the row of the position table that their offset selects."""
    place = (OFFSETS * torch.arange(WINDOW)[:, None] + torch.arange(WINDOW)).flatten()
    return place[:, None] - place + OFFSETS**2 // 2


class WindowBlock(nn.Module):
    """A transformer block on windows × 64 × channels. Its kinds differ in where the queries come from."""

    offset_index: Tensor

    def __init__(self, width: int, projections: int) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(width)
        self.project_in = nn.Linear(width, projections * width)
        self.position_table = nn.Parameter(0.02 * torch.randn(OFFSETS**2, width // HEAD_WIDTH))
        self.register_buffer("offset_index", offset_index(), persistent=False)
        self.project_out = nn.Linear(width, width)
        self.feed_norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, 4 * width)
        self.reduce = nn.Linear(4 * width, width)

    def update(self, windows: Tensor, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        # CUDA's fused attention takes only a contiguous bias.
        position_bias = self.position_table[self.offset_index].permute(2, 0, 1).contiguous().to(keys.dtype)
        windows = windows + self.project_out(attend(queries.to(keys.dtype), keys, values, position_bias))
        updated: Tensor = windows + self.reduce(functional.gelu(self.expand(self.feed_norm(windows))))
        return updated


class LocalInteraction(WindowBlock):
    """Equation 3: self-attention within each window."""

    def __init__(self, width: int) -> None:
        super().__init__(width, projections=3)

    def forward(self, windows: Tensor, _: Tensor | None) -> Tensor:
        return self.update(windows, *self.project_in(self.attention_norm(windows)).chunk(3, -1))


class ContextInteraction(WindowBlock):
    """Equation 5: every window answers the same queries, which come from the whole picture."""

    def __init__(self, width: int) -> None:
        super().__init__(width, projections=2)

    def forward(self, windows: Tensor, queries: Tensor) -> Tensor:
        return self.update(windows, queries, *self.project_in(self.attention_norm(windows)).chunk(2, -1))


class ScaleAwareQueries(nn.Module):
    """Equation 4: one window's worth of queries, N × 64 × channels, from the latent map."""

    def __init__(self, latent_width: int, width: int) -> None:
        super().__init__()
        self.project = convolution(latent_width, width)
        self.gates = dual_attention(width, width // 4, pairs=3)

    def forward(self, latent: Tensor) -> Tensor:
        summary: Tensor = self.gates(functional.interpolate(self.project(latent), (WINDOW, WINDOW), mode="bicubic"))
        # Not a transposition: a query is a run of pixels from one channel. The authors' weights were trained so.
        return summary.reshape(-1, WINDOW**2, summary.shape[1])


class DecoderLevel(nn.Module):
    def __init__(self, coarser_width: int, width: int, latent_width: int, kinds: Sequence[type[nn.Module]]) -> None:
        super().__init__()
        self.up = nn.ConvTranspose2d(coarser_width, width, 4, stride=2, padding=1)
        self.gate = ChannelGate(2 * width, width // 2)
        self.merge = convolution(2 * width, width, bias=False)
        self.queries = ScaleAwareQueries(latent_width, width) if ContextInteraction in kinds else None
        self.blocks = nn.ModuleList(kind(width) for kind in kinds)

    def forward(self, coarser: Tensor, encoded: Tensor, latent: Tensor) -> Tensor:
        merged: Tensor = self.merge(self.gate(torch.cat([self.up(coarser), encoded], 1)))
        if not self.blocks:
            return merged
        batch, width, rows, columns = merged.shape
        # Windows never shift, so the map is cut into them once for all blocks.
        grid = merged.permute(0, 2, 3, 1).reshape(batch, rows // WINDOW, WINDOW, columns // WINDOW, WINDOW, width)
        grid = grid.transpose(2, 3)
        windows, queries = grid.reshape(-1, WINDOW**2, width), None
        if self.queries:
            queries = self.queries(latent)[:, None].expand(-1, grid.shape[1] * grid.shape[2], -1, -1).flatten(0, 1)
        for block in self.blocks:
            windows = block(windows, queries)
        return windows.reshape(grid.shape).transpose(2, 3).reshape(batch, rows, columns, width).permute(0, 3, 1, 2)
