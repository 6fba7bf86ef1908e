"""The `fast` network: a small recurrent U-Net that mends each frame from what earlier frames showed behind the snow."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from desnow.configs.recipe import FastRecipe
from desnow.model.cells import (
    CELL,
    CHANGE_UNIT_LEVELS,
    CHANGES_PER_PICTURE_UNIT,
    CellUNet,
    Packing,
    detail_filter,
    head,
    mixer,
    softened,
)

SNOWFALL_DECAY = 0.9
ANCHOR_STEP = 0.75 / CHANGE_UNIT_LEVELS


class Design(NamedTuple):
    softens: bool
    """Whether differences are read through `softened`, beside the frame's own fine detail."""
    is_anchored: bool
    memory_rates: tuple[float, ...]
    background_rate: float
    early_background_rate: float
    priming_rate: float


DESIGNS = {
    1: Design(False, False, (1 / 4,), 1 / 8, 0, 1),
    2: Design(True, True, (1, 1 / 4, 1 / 4, 1 / 12), 1 / 12, 0.55, 1 / 4),
}


class State(NamedTuple):
    """What one stream carries from frame to frame. All zeros means that nothing has been seen yet."""

    picture: Tensor
    """The last frame, packed."""
    correction: Tensor
    """The last correction, packed. It is kept apart from the frame, as their sum would lose precision in bf16."""
    background: Tensor
    """A slow average of the results, less the last frame. It shows the scene behind flakes that hardly move."""
    memory: Tensor
    """Averages of recent features at a sixteenth of the frame's size. They do not feed themselves, so cannot latch."""
    snowfall: Tensor
    """The share of the picture where snow was lately seen to fall."""
    primed: Tensor
    """It rises to 1 over a scene's first frames."""


class FastNetwork(Packing, CellUNet):
    look_ahead = 0
    memory_rates: Tensor

    def __init__(self, recipe: FastRecipe) -> None:
        super().__init__()
        self._recipe, self._design, (fine, _, coarse) = recipe, DESIGNS[recipe.design], recipe.widths
        self.read_picture = mixer(CELL, fine, gain=0.15, bias=True)
        self.read_last_frame = mixer(CELL, fine, gain=0.3)
        self.read_last_result = mixer(CELL, fine, gain=0.2, diagonal=-1)
        self.read_background = mixer(CELL, fine, gain=0.4)
        if self._design.softens:
            self.detail, self.read_detail = detail_filter(), mixer(CELL, fine, gain=0.4)
        self.add_levels(recipe.widths, recipe.depths)
        self.gate_last_result = head(fine, -2)
        self.gate_background = head(fine, -3)
        self.residual = head(fine, 0)
        self.detect_snowfall = nn.Conv2d(coarse, 1, 1)
        rates = torch.tensor(self._design.memory_rates).repeat(coarse)[:coarse]
        self.register_buffer("memory_rates", rates.view(1, -1, 1, 1), persistent=False)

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
        after, correction, _ = self.advance(self.pack(luma, chroma), State(*state))
        return *self.unpack(correction * (strength * self.awake(after.snowfall))), *after

    def awake(self, snowfall: Tensor) -> Tensor:
        low, high = self._recipe.waking_shares
        return ((snowfall - low) / (high - low)).clamp(0, 1)

    def advance(self, picture: Tensor, state: State) -> tuple[State, Tensor, Tensor]:
        """Return the next state, the correction before snowfall gates it, and each region's snowfall logit."""
        design, has_history = self._design, has_seen_any(state.primed)
        to_last_frame = (state.picture - picture) * (has_history * CHANGES_PER_PICTURE_UNIT)
        to_last_result = to_last_frame + state.correction
        to_background = to_last_frame + state.background

        seen = self.read_picture(picture)
        readers = self.read_last_frame, self.read_last_result, self.read_background
        for read, change in zip(readers, (to_last_frame, to_last_result, to_background), strict=True):
            seen = seen + read(softened(change) if design.softens else change)
        if design.softens:
            seen = seen + self.read_detail(softened(self.detail(picture)))
        fine, coarse, fresh = self.features(seen, state.memory)
        rates = self.memory_rates.to(fresh.dtype)
        memory = state.memory * (1 - rates) + fresh * rates

        of_result, of_background = self.gate_last_result(fine).sigmoid(), self.gate_background(fine).sigmoid()
        blend = of_result * to_last_result + of_background * to_background
        if design.is_anchored:  # shares that sum to over 1 would let an error grow from frame to frame
            blend = blend / (of_result + of_background).clamp(min=1)
        correction = self.residual(fine) + blend
        # At first the background follows faster, so that the first frame's flakes do not linger in it.
        rate = design.background_rate + (1 - state.primed) * design.early_background_rate
        background = to_background * (1 - rate) + correction * rate
        if design.is_anchored:  # a small step towards the frame, however far off it is, leads to the frames' median
            background = background - background.clamp(-ANCHOR_STEP, ANCHOR_STEP)
        logit = self.detect_snowfall(coarse)
        share = logit.sigmoid().mean((2, 3), keepdim=True) * has_history
        snowfall = torch.maximum(share, state.snowfall * SNOWFALL_DECAY)
        primed = state.primed * (1 - design.priming_rate) + design.priming_rate
        return State(picture, correction, background, memory, snowfall, primed), correction, logit


def has_seen_any(primed: Tensor) -> Tensor:
    return (primed * 8).clamp(max=1)
