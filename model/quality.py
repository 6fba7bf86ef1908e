"""The `quality` network: `fast`, then a second U-Net that mends its result once it has seen two later frames.

What comes next tells a flake from a mover, and shows what a flake hid from a moving camera.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from desnow.configs.recipe import QualityRecipe
from desnow.model import fast
from desnow.model.alignment import flow_between, moved
from desnow.model.cells import CELL, CELL_LUMA, CHANGES_PER_PICTURE_UNIT, CellUNet, detail_filter, head, mixer, softened

CANDIDATES = 5
VIEWS = CANDIDATES + 4
MEMORY_RATE = 1 / 3


class State(NamedTuple):
    """`fast`'s own state, which is at the newest frame; then the packed frames before that, and their corrections."""

    picture: Tensor
    correction: Tensor
    background: Tensor
    memory: Tensor
    snowfall: Tensor
    primed: Tensor
    waiting_picture: Tensor
    waiting_correction: Tensor
    mended_picture: Tensor
    mended_correction: Tensor
    mending_memory: Tensor


class QualityNetwork(CellUNet):
    look_ahead = 2

    def __init__(self, recipe: QualityRecipe) -> None:
        super().__init__()
        self.first, fine = fast.FastNetwork(recipe.first), recipe.widths[0]
        self.pack, self.unpack = self.first.pack, self.first.unpack
        self.detail, self.read = detail_filter(), mixer(VIEWS * CELL, fine, gain=0.7)
        self.read_picture = mixer(CELL, fine, gain=0.15, bias=True)
        self.add_levels(recipe.widths, recipe.depths)
        # Shut gates leave `fast`'s result as it is, so training starts from there.
        self.gates = nn.ModuleList(head(fine, -4) for _ in range(CANDIDATES))
        self.residual = head(fine, 0)

    def rate_scales(self) -> dict[Tensor, float]:
        layers = dict.fromkeys(self.gates, 4.0) | {self.residual: 0.25, self.read_picture: 0.35}
        return {next(layer.parameters()): scale for layer, scale in layers.items()}

    def initial_state(self, batch: int, height: int, width: int) -> State:
        first = self.first.initial_state(batch, height, width)
        memory = first.memory.new_zeros(batch, self.recall.in_channels, *first.memory.shape[2:])
        return State(*first, *(torch.zeros_like(first.picture) for _ in range(4)), memory)  # type: ignore[call-arg]

    def forward(self, luma: Tensor, chroma: Tensor, strength: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        """As `fast`, but the correction is for the frame that was given two calls before."""
        after, correction, _ = self.advance(self.pack(luma, chroma), State(*state))
        return *self.unpack(correction * (strength * self.first.awake(after.snowfall))), *after

    def advance(self, newest: Tensor, state: State) -> tuple[State, Tensor, Tensor]:
        first, _, logit = self.first.advance(newest, fast.State(*state[: len(fast.State._fields)]))
        first = fast.State(*(part.detach() for part in first))  # only the second stage learns
        # A scene's first frame stands in for those before it.
        has_history = fast.has_seen_any(state.primed)
        stand_in = newest * (1 - has_history)
        following, picture = state.picture + stand_in, state.waiting_picture + stand_in
        last, draft = state.mended_picture + stand_in, state.waiting_correction
        to_last, to_following, to_newest = (
            (other - picture) * CHANGES_PER_PICTURE_UNIT for other in (last, following, newest)
        )
        results = [to_last + state.mended_correction, to_following + state.correction, to_newest + first.correction]
        candidates = [
            -draft,
            *(result - draft for result in _aligned(picture, draft, results)),
            to_newest + first.background - draft,
        ]
        seen = self.read(softened(torch.cat([*candidates, to_last, to_following, to_newest, self.detail(picture)], 1)))
        fine, _, fresh = self.features(seen + self.read_picture(picture), state.mending_memory)
        correction = draft + self.residual(fine)
        for gate, candidate in zip(self.gates, candidates, strict=True):
            correction = correction + gate(fine).sigmoid() * candidate
        correction = correction * has_history
        memory = state.mending_memory * (1 - MEMORY_RATE) + fresh * MEMORY_RATE
        waiting = state.correction * has_history  # OpenVINO loses the name of an input that is also an output
        own = following, waiting, picture, correction, memory
        return State(*first, *own), correction, logit.detach()


def _aligned(picture: Tensor, draft: Tensor, results: list[Tensor]) -> list[Tensor]:
    """Move the luma of the last and the two next results onto this frame. Each comes and goes as a change to `picture`.

    The motion is measured between results, since flakes would lead it astray.
    """
    own = functional.pixel_shuffle(picture[:, :CELL_LUMA].float(), 4)
    reference, last, following, newest = (
        own + functional.pixel_shuffle(change[:, :CELL_LUMA].detach().float(), 4) / CHANGES_PER_PICTURE_UNIT
        for change in (draft, *results)
    )
    back, forth = flow_between(reference, last), flow_between(reference, following)
    lumas = moved(last, back), moved(following, forth), moved(newest, 2 * forth)
    return [
        torch.cat(
            [
                functional.pixel_unshuffle((luma - own) * CHANGES_PER_PICTURE_UNIT, 4).to(result.dtype),
                result[:, CELL_LUMA:],
            ],
            1,
        )
        for luma, result in zip(lumas, results, strict=True)
    ]
