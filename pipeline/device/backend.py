"""Opens sessions on a device: tests a runner before its first use, and takes smaller tiles if memory is short."""

import logging
import math
import platform
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

import torch

from desnow.export.cache import cached
from desnow.model.descriptor import Model
from desnow.model.errors import DesnowError, first_line
from desnow.pipeline.backends.interface import Plan
from desnow.pipeline.device.cleaner import Cleaner
from desnow.pipeline.device.self_test import self_test
from desnow.pipeline.device.session import DeviceSession, streams_on
from desnow.pipeline.device.tiles import Runner, Tiled
from desnow.pipeline.pictures import Picture
from desnow.pipeline.tiling import Tiling

BATCH_PIXELS = 12 * 256**2
SMALLEST_TILE_PX = 256
# PyTorch, cuBLAS, cuDNN and TensorRT each have their own words for it.
OUT_OF_MEMORY = re.compile("out ?of ?memory|ALLOC_FAILED|ALLOCATION_FAILED", re.IGNORECASE)

log = logging.getLogger(__name__)
_capturing = threading.Lock()  # a process can capture only one CUDA graph at a time


class DeviceBackend(ABC):
    name: str
    memory_format = torch.contiguous_format

    def __init__(self, model: Model, place: str, dtype: torch.dtype) -> None:
        self.model, self.place, self.dtype = model, place, dtype
        self.device = torch.cuda.get_device_name() if place == "cuda" else "CPU"
        self.precision = f"f{8 * dtype.itemsize}"
        self.batch_pixels = BATCH_PIXELS if place == "cuda" else 0  # a CPU's caches favour one tile at a time
        self.identity: dict[str, object] = {
            "backend": [self.name, self.precision],
            "model": [model.weights_sha256(), model.descriptor.model_dump_json()],
            "machine": [self.device, platform.system(), platform.machine()],
            "versions": [version("desnow"), torch.__version__],
        }
        """All that an engine or a self-test's verdict depends on, but for its shapes."""

    @abstractmethod
    def open_runner(self, batch: int, height: int, width: int) -> Runner:
        """For one session's use, on up to `batch` tiles of this size."""

    def open_session(self, like: Picture, plan: Plan) -> DeviceSession:
        descriptor, tile_px, batch_pixels = self.model.descriptor, plan.tile_px, self.batch_pixels
        while True:
            tiling = Tiling.of(like, descriptor, tile_px, plan.overlaps)
            batch = max(batch_pixels // math.prod(tiling.tile_shape), 1)
            if not descriptor.tile_px:  # otherwise one engine serves pictures of every size
                batch = min(batch, tiling.count)
            try:
                with _capturing, gpu_failures_named(self.name), self._on_compute_stream():
                    return self._open(like, tiling, batch, plan.strength)
            except DesnowError as error:
                if not OUT_OF_MEMORY.search(str(error)) or (batch == 1 and max(tiling.tile_shape) <= SMALLEST_TILE_PX):
                    raise
            torch.cuda.empty_cache()  # TensorRT cannot use memory that PyTorch holds in reserve
            batch_pixels = batch // 2 * math.prod(tiling.tile_shape)
            if batch == 1:
                tile_px = max(max(tiling.tile_shape) * 2 // 3, SMALLEST_TILE_PX)
            log.warning(
                "the GPU is short of memory: trying %s", "smaller tiles" if batch == 1 else "fewer tiles at once"
            )

    @contextmanager
    def _on_compute_stream(self) -> Iterator[None]:
        api = torch.get_device_module(self.place)
        api.synchronize()  # the weights went up on another stream
        with api.stream(streams_on(self.place).compute):
            yield

    def _open(self, like: Picture, tiling: Tiling, batch: int, strength: float) -> DeviceSession:
        runner = self.open_runner(batch, *tiling.tile_shape)

        def make_cleaner(like: Picture, tiling: Tiling, strength: float = 1) -> Cleaner:
            tiled = Tiled(runner, self.model.descriptor, tiling, batch).to(self.place)
            scale = torch.full((1, 1, 1, 1), strength, dtype=self.dtype, device=self.place)
            return Cleaner(like, tiled, scale, self.memory_format)

        def test() -> bytes:
            self_test(f"{self.name} ({self.precision})", self.model, *tiling.tile_shape, make_cleaner)
            return b"passed"

        if (self.place, self.dtype) != ("cpu", torch.float32):  # which is what the others are tested against
            cached("self-tests", self.identity | {"tiles": [batch, *tiling.tile_shape]}, test, bool)
        return DeviceSession(make_cleaner(like, tiling, strength))


@contextmanager
def gpu_failures_named(backend: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise DesnowError(f"{backend} failed: {first_line(error)}") from error
