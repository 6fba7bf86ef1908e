"""One stream on a device: the order of its copies and its computing."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from desnow.export.runner import EngineRunner
from desnow.model.planes import Array, Memory
from desnow.pipeline.backends.interface import P
from desnow.pipeline.device.cleaner import Cleaner
from desnow.pipeline.pictures import Picture

FRAMES_IN_FLIGHT = 3  # one going up, one in the model, one coming down


class Streams(NamedTuple):
    upload: Any
    compute: Any
    download: Any
    capture: Any


@cache
def streams_on(device: str) -> Streams:
    """All sessions share these. PyTorch hands out the same 32 streams in turn, so with streams of their own, one
    session's work could land in another's capture."""
    return Streams(*(torch.get_device_module(device).Stream() for _ in Streams._fields))


class DeviceSession:
    """`infer` only queues work, so one frame's copies overlap its neighbours' computing, and `stitch` waits for it.
    Make it on the compute stream."""

    def __init__(self, cleaner: Cleaner) -> None:
        device = cleaner.frame.device.type
        self._cleaner, self._is_cuda = cleaner, device == "cuda"
        self._api, self._streams = torch.get_device_module(device), streams_on(device)
        self._clean = _captured(cleaner, self._streams) if self._is_cuda else cleaner
        # Each slot comes with the event after which it is free.
        slots = [torch.empty_like(cleaner.frame) for _ in range(FRAMES_IN_FLIGHT)]
        self._slots = deque((slot, self._event_on(self._streams.compute)) for slot in slots)

    def tile(self, picture: Picture) -> Tensor:
        # PyTorch keeps freed pinned memory, and hands it out again once the copies that used it have ended.
        frame = self._cleaner.frame
        host = torch.empty(frame.shape, dtype=frame.dtype, pin_memory=self._is_cuda)
        for target, plane in zip(self._planes_in(host), picture.planes, strict=False):
            np.copyto(target, plane)
        return host

    def infer(self, host: Tensor, starts_scene: bool) -> tuple[Tensor, Any]:
        upload, compute, download, _ = self._streams
        slot, is_free = self._slots.popleft()
        with self._api.stream(upload):
            upload.wait_event(is_free)
            slot.copy_(host, non_blocking=True)
        with self._api.stream(compute):
            compute.wait_stream(upload)
            self._clean_in_place(slot, starts_scene)
        with self._api.stream(download):
            download.wait_stream(compute)
            host.copy_(slot, non_blocking=True)
        has_arrived = self._event_on(download)
        self._slots.append((slot, has_arrived))
        return host, has_arrived

    def stitch(self, picture: P, inferred: tuple[Tensor, Any]) -> P:
        host, has_arrived = inferred
        has_arrived.synchronize()
        return replace(picture, planes=(*self._planes_in(host), *picture.planes[3:]))

    @property
    def device(self) -> torch.device:
        return self._cleaner.frame.device

    def clean_resident(self, pixels: Tensor, starts_scene: bool) -> Tensor:
        """All three steps, for an interleaved picture that is on the device already, in the caller's stream."""
        own, compute, clear = (
            self._api.current_stream(),
            self._streams.compute,
            pixels.clone(memory_format=torch.contiguous_format),
        )
        with self._api.stream(compute):
            compute.wait_stream(own)
            self._clean_in_place(clear.view(-1), starts_scene)
        own.wait_stream(compute)
        return clear

    def _clean_in_place(self, samples: Tensor, starts_scene: bool) -> None:
        if starts_scene:
            self._cleaner.forget()
        self._cleaner.frame.copy_(samples)
        self._clean()
        samples.copy_(self._cleaner.frame)

    def snowfall(self) -> float:
        """Asking would stall a GPU for longer than its model takes, so it never sleeps."""
        return 1

    def history(self) -> Memory:
        with self._api.stream(self._streams.compute):
            return {name: part.to("cpu", copy=True).numpy() for name, part in self._cleaner.state.items()}

    def restore(self, history: Memory) -> None:
        state = self._cleaner.state
        if all(name in history and history[name].shape == part.shape for name, part in state.items()):
            with self._api.stream(self._streams.compute):
                for name, part in state.items():
                    part.copy_(torch.from_numpy(history[name]))

    def _planes_in(self, host: Tensor) -> list[Array]:
        samples, planes = host.numpy(), []
        for shape in self._cleaner.shapes:
            planes.append(np.ndarray(shape, samples.dtype, samples))
            samples = samples[planes[-1].size :]
        return planes

    def _event_on(self, stream: Any) -> Any:
        event = self._api.Event()
        event.record(stream)
        return event


def _captured(cleaner: Cleaner, streams: Streams) -> Callable[[], None]:
    """One launch in place of hundreds."""
    cleaner()  # libraries load and allocate on their first call, which a capture forbids
    runner = cleaner.tiled.runner
    if isinstance(runner, EngineRunner) and not runner.is_capturable():
        return cleaner
    graph = torch.cuda.CUDAGraph()
    # cuBLAS keeps one workspace for each stream. A graph must not use that of another, which may be freed first.
    torch._C._cuda_clearCublasWorkspaces()
    # Other threads go on using CUDA meanwhile, which the default mode takes for an error.
    with torch.cuda.graph(graph, stream=streams.capture, capture_error_mode="thread_local"):
        cleaner()
    torch._C._cuda_clearCublasWorkspaces()
    return graph.replay
