"""The two routes from PyTorch to a TensorRT engine."""

import importlib.metadata
import logging
import tempfile
import warnings
from pathlib import Path
from typing import Literal, Protocol

import torch

from desnow.export.fixed import FixedGraph
from desnow.export.tensor_rt import PLAIN, RTX, TensorRt, load_tensorrt
from desnow.model.errors import DesnowError, first_line, needs_extra

Cards = Literal["CURRENT", "SM75"] | None
"""What TensorRT-RTX builds for: the GPU at hand, Turing, or by default Ampere and later."""


class Route(Protocol):
    name: str
    tensorrt: TensorRt

    def build(self, graph: FixedGraph) -> bytes:
        """An engine for the whole graph."""


class OnnxRoute:
    name = "tensorrt"

    def __init__(self, cards: Cards) -> None:
        # Whoever installs plain TensorRT wants it, but it builds only for the GPU at hand.
        is_installed = PLAIN in importlib.metadata.packages_distributions()
        with needs_extra("tensorrt", "TensorRT"):
            self.tensorrt = load_tensorrt(PLAIN if is_installed and cards != "SM75" and has_gpu() else RTX)
            from desnow.export.graph import to_fixed_onnx
        self._to_onnx, self._cards = to_fixed_onnx, cards

    def build(self, graph: FixedGraph) -> bytes:
        api, logger, checked = self.tensorrt.api, self.tensorrt.logger, self.tensorrt.checked
        builder = self.tensorrt.new("Builder")
        # Strong typing takes the precision from the graph. TensorRT 11 has no other way, and ignores the flag.
        network = builder.create_network(1 << int(api.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = api.OnnxParser(network, logger)  # it owns the weights until the build is done
        checked(parser.parse(self._to_onnx(graph)), "read the ONNX graph")
        config = builder.create_builder_config()
        config.clear_flag(api.BuilderFlag.TF32)  # float32 is only asked for where it matters
        if self.tensorrt.is_rtx:
            config.set_flag(api.BuilderFlag.REQUIRE_USER_ALLOCATION)  # or a CUDA graph could not capture it
            if self._cards:
                config.num_compute_capabilities = 1
                capability = getattr(api.ComputeCapability, self._cards)
                checked(config.set_compute_capability(capability, 0), "build for this GPU")
        return bytes(checked(builder.build_serialized_network(network, config), "build an engine"))


class DynamoRoute:
    name = "torch-tensorrt"

    def __init__(self) -> None:
        if not has_gpu():
            raise DesnowError("torch-tensorrt needs a CUDA device, and PyTorch finds none")
        logging.getLogger("torch_tensorrt").setLevel(logging.CRITICAL)  # it logs the whole graph with each failure
        with needs_extra("torch-tensorrt", "this route"):
            import torch_tensorrt
        self._convert = torch_tensorrt.dynamo.convert_exported_program_to_serialized_trt_engine
        self.tensorrt = load_tensorrt(RTX if torch_tensorrt.ENABLED_FEATURES.tensorrt_rtx else PLAIN)
        if self.tensorrt.is_rtx and is_turing():
            raise DesnowError("torch-tensorrt builds for RTX 30 cards and later: for this one, use tensorrt")

    def build(self, graph: FixedGraph) -> bytes:
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            try:
                engine = self._convert(
                    graph.trace(),
                    arg_inputs=[],
                    kwarg_inputs=graph.example_inputs(),
                    require_full_compilation=True,
                    min_block_size=1,
                    disable_tf32=True,
                    pass_through_build_failures=True,
                    timing_cache_path=str(Path(folder, "timing")),  # its default is shared by all users
                )
            except RuntimeError as error:
                cause = first_line(error.__cause__ or error)
                raise DesnowError(f"torch-tensorrt could not convert the whole graph: {cause}") from error
        return bytes(engine)


def is_turing() -> bool:
    return has_gpu() and torch.cuda.get_device_capability() == (7, 5)


def has_gpu() -> bool:
    return torch.cuda.is_available()
