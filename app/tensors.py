"""`Desnower` for torch tensors."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from desnow.model.errors import DesnowError
from desnow.pipeline.desnowing import Tiler
from desnow.pipeline.device.session import DeviceSession
from desnow.pipeline.pictures import BgrPicture
from desnow.pipeline.snow import FLAKE_LEVELS, sampling_step

Outputs = tuple[Any, Any, float]
"""The frame, the mask if it was asked for, and the amount."""


def clean_tensor(
    frame: Tensor, tiler: Tiler | None, is_rgb: bool, with_mask: bool, on_host: Callable[[Any, bool], Outputs]
) -> Outputs:
    """Channels may come first or last, and floats run from 0 to 1."""
    channels_first = frame.ndim == 3 and frame.shape[0] in (1, 3) and frame.shape[2] not in (1, 3)
    given = frame.detach().permute(1, 2, 0) if channels_first else frame.detach()
    is_known = given.dtype == torch.uint8 or given.is_floating_point()
    if not is_known or given.ndim < 2 or given.shape[2:] not in ((), (1,), (3,)) or not given.numel():
        raise DesnowError(
            f"a tensor must be one uint8 or float picture, not {frame.dtype} of shape {tuple(frame.shape)}"
        )
    if given.is_floating_point() and not bool(((given >= -0.01) & (given <= 1.01)).all()):
        raise DesnowError("a float tensor must run from 0 to 1: clean it before you normalise it")
    levels = (given.float() * 255).round().clamp(0, 255).byte() if given.is_floating_point() else given

    outputs = _on_device(levels, tiler, is_rgb, with_mask) if tiler and levels.shape[2:] == (3,) else None
    clear, mask, amount = outputs or on_host(levels.cpu().numpy(), with_mask)
    clear = torch.as_tensor(clear, device=frame.device)
    if given.is_floating_point():  # so what the model leaves alone keeps its precision
        clear = given + ((clear.float() - levels) / 255).to(given.dtype)
    clear = clear.permute(2, 0, 1).contiguous() if channels_first else clear
    return clear, torch.as_tensor(mask, device=frame.device) if with_mask else None, amount


def _on_device(levels: Tensor, tiler: Tiler, is_rgb: bool, with_mask: bool) -> Outputs | None:
    """If the model is where the tensor is, only a thumbnail comes down, for finding cuts."""
    session = tiler.session_for(BgrPicture((np.broadcast_to(np.uint8(0), tuple(levels.shape)),)))
    if not isinstance(session, DeviceSession) or session.device != levels.device:
        return None
    bgr, step = levels.flip(2) if is_rgb else levels, sampling_step(*levels.shape[:2])
    clear = session.clean_resident(
        bgr, tiler.starts_scene(BgrPicture((bgr[::step, ::step].contiguous().cpu().numpy(),)))
    )
    mask = (torch.maximum(clear, bgr) - torch.minimum(clear, bgr)).amax(2) if with_mask else None
    amount = float((mask[::step, ::step] > FLAKE_LEVELS).float().mean()) if mask is not None else 0.0
    return clear.flip(2) if is_rgb else clear, mask, amount
