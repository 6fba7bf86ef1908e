"""Tries a runner through a whole session, copies and CUDA graph included, against the network in float32 on the CPU."""

from collections.abc import Callable
from typing import Any

import torch

from desnow.export.check import check_agreement
from desnow.model.descriptor import Model
from desnow.model.errors import DesnowError
from desnow.model.networks import load_network
from desnow.model.planes import Array
from desnow.model.simulator.samples import probe_frames
from desnow.pipeline.device.cleaner import Cleaner
from desnow.pipeline.device.session import DeviceSession
from desnow.pipeline.device.tiles import Tiled
from desnow.pipeline.pictures import Picture, YuvPicture
from desnow.pipeline.tiling import Tiling


def self_test(name: str, model: Model, height: int, width: int, make: Callable[[Picture, Tiling], Cleaner]) -> None:
    """The size is that of one tile. Call it on the compute stream."""
    descriptor = model.descriptor
    pictures = [YuvPicture.of(frame) for frame in probe_frames(width, height, bool(descriptor.state))]
    tiling = Tiling.of(pictures[0], descriptor, max(height, width))

    def play(cleaner: Cleaner) -> list[Array]:
        session, queued, finite = DeviceSession(cleaner), list[Any](), []
        for picture in pictures:
            queued.append(session.infer(session.tile(picture), starts_scene=not queued))
            finite += [output.isfinite().all() for output in cleaner.outputs]
        if not all(finite):
            raise DesnowError(f"{name} failed its self-test: the model's result is not a number")
        return [plane for both in zip(pictures, queued, strict=True) for plane in session.stitch(*both).planes]

    exact = Cleaner(pictures[0], Tiled(load_network(model), descriptor, tiling, batch=1), torch.ones(1, 1, 1, 1))
    check_agreement(play(make(pictures[0], tiling)), play(exact), name)
