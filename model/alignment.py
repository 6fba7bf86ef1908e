"""Moves one frame onto another, by the flow of Lucas and Kanade. It has no weights, and works in float32."""

import torch
from torch import Tensor
from torch.nn import functional

# For each step: by how much the pictures are reduced, and the side of the patches that share a motion, in pixels.
STEPS = ((8, 16), (4, 16), (2, 8))
DAMPING = 3e-4


def flow_between(reference: Tensor, other: Tensor) -> Tensor:
    """Where each patch of `reference` lies in `other`: N×2×H/8×W/8, in pixels across and down.

    Both are N×1×H×W, with 64 levels to the unit.
    """
    levels = {1: torch.cat([reference, other], 1)}
    for factor in (2, 4, 8):
        levels[factor] = functional.avg_pool2d(levels[factor // 2], 2)
    flow = functional.avg_pool2d(levels[8], 2) * 0
    for factor, patch_px in STEPS:
        fixed, moving = levels[factor].split(1, 1)
        dense = _resized(flow, fixed) / factor
        edged = functional.pad(fixed, (1, 1, 1, 1), "replicate")
        across, down = (
            (edged[..., 1:-1, 2:] - edged[..., 1:-1, :-2]) / 2,
            (edged[..., 2:, 1:-1] - edged[..., :-2, 1:-1]) / 2,
        )
        wanted = across * dense[:, :1] + down * dense[:, 1:] - (_sampled(moving, dense) - fixed)
        products = torch.cat([across * across, across * down, down * down, across * wanted, down * wanted], 1)
        sums = functional.avg_pool2d(products, patch_px // factor)
        xx, xy, yy, xt, yt = functional.avg_pool2d(functional.pad(sums, (1, 1, 1, 1), "replicate"), 3, 1).split(1, 1)
        # Where the picture is plain, the last step's flow stands.
        prior = _resized(flow, sums) * (DAMPING / factor)
        xx, yy, xt, yt = xx + DAMPING, yy + DAMPING, xt + prior[:, :1], yt + prior[:, 1:]
        flow = torch.cat([yy * xt - xy * yt, xx * yt - xy * xt], 1) * (factor / (xx * yy - xy * xy))
    return flow


def moved(planes: Tensor, flow: Tensor) -> Tensor:
    return _sampled(planes, _resized(flow, planes))


def _sampled(planes: Tensor, flow: Tensor) -> Tensor:
    rows, columns = planes.shape[2:]
    across = (flow[:, 0] + torch.arange(columns, device=flow.device) + 0.5) * 2 / columns - 1
    down = (flow[:, 1] + torch.arange(rows, device=flow.device)[:, None] + 0.5) * 2 / rows - 1
    return functional.grid_sample(planes, torch.stack([across, down], 3), padding_mode="border", align_corners=False)


def _resized(flow: Tensor, like: Tensor) -> Tensor:
    resized: Tensor = functional.interpolate(flow, like.shape[2:], mode="bilinear")
    return resized
