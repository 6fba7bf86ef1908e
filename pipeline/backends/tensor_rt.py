"""The tuned GPU path: an engine for each shape of tile, built on first use."""

import logging

import torch

from desnow.export.fixed import FixedGraph
from desnow.export.routes import Route, has_gpu
from desnow.export.runner import EngineRunner
from desnow.model.descriptor import Model
from desnow.model.errors import DesnowError
from desnow.model.networks import load_network
from desnow.pipeline.device.backend import DeviceBackend, gpu_failures_named
from desnow.pipeline.device.tiles import Runner

log = logging.getLogger(__name__)


class TensorRtBackend(DeviceBackend):
    def __init__(self, model: Model, route: Route, *, device: str = "cuda", full_precision: bool = False) -> None:
        self.name, self._route = route.name, route
        if device == "cuda" and not has_gpu():
            raise DesnowError("TensorRT needs a CUDA device, and PyTorch finds none")
        with gpu_failures_named(self.name):
            super().__init__(model, device, torch.float32 if full_precision else torch.float16)
        self._network = load_network(model).to(self.dtype)
        self.identity["tensorrt"] = route.tensorrt.version

    def open_runner(self, batch: int, height: int, width: int) -> Runner:
        descriptor, tensorrt = self.model.descriptor, self._route.tensorrt
        shapes = descriptor.input_shapes(height, width, batch)
        graph = FixedGraph(self._network, shapes, descriptor.output_names(), self.dtype)

        def build() -> bytes:
            log.info("Building a %s engine for %d×%d, once: this can take minutes", tensorrt.version, width, height)
            return self._route.build(graph)

        return EngineRunner(tensorrt, graph, build, self.place, self.identity | {"shapes": shapes})
