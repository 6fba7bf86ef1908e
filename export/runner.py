"""Runs a TensorRT engine, from either route, on PyTorch's tensors."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from desnow.export.cache import cached
from desnow.export.fixed import FixedGraph
from desnow.export.tensor_rt import TensorRt


class EngineRunner:
    """Called like the graph's module, on the current CUDA stream, with a full batch or a smaller one.

    The engine keeps one set of buffers, as a CUDA graph needs, so the next call overwrites what a call returns.
    With a `key`, the engine comes from the cache, and `build` is called only if none there is usable.
    """

    def __init__(
        self,
        tensorrt: TensorRt,
        graph: FixedGraph,
        build: Callable[[], bytes],
        device: str,
        key: Mapping[str, object] | None = None,
    ) -> None:
        self._tensorrt = tensorrt
        self._runtime = tensorrt.new("Runtime")
        load = self._runtime.deserialize_cuda_engine
        self._engine = tensorrt.checked(
            cached("engines", key, build, load) if key else load(build()), "load the engine"
        )
        self._context = self._compiled_context(key) if tensorrt.is_rtx and key else self._new_context()

        names = {self._engine.get_tensor_name(index) for index in range(self._engine.num_io_tensors)}
        outputs = [name if name in names else f"output{index}" for index, name in enumerate(graph.outputs)]
        self._inputs = [self._bind(name, device) for name in graph.shapes]
        self._outputs = [self._bind(name, device) for name in outputs]  # torch-tensorrt numbers them
        self._streams = torch.get_device_module(device)

    def __del__(self) -> None:
        # A context must not outlive its kernels, nor these their engine.
        for name in reversed(list(vars(self))):
            delattr(self, name)

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        for buffer, value in zip(self._inputs, inputs, strict=True):
            buffer[: len(value)] = value
        self._tensorrt.checked(self._context.execute_async_v3(self._stream()), "run the engine")
        if len(inputs[0]) == len(self._inputs[0]):
            return self._outputs
        return [buffer[: len(inputs[0])] for buffer in self._outputs]

    def is_capturable(self) -> bool:
        """Whether a CUDA graph can record a call."""
        return not self._tensorrt.is_rtx or bool(self._context.is_stream_capturable(self._stream()))

    def _stream(self) -> int:
        handle: int = self._streams.current_stream().cuda_stream
        return handle

    def _new_context(self, *config: Any) -> Any:
        return self._tensorrt.checked(self._engine.create_execution_context(*config), "start the engine")

    def _compiled_context(self, key: Mapping[str, object]) -> Any:
        """TensorRT-RTX compiles its kernels when a context is made, unless it is given those of an earlier run."""
        self._config = self._tensorrt.checked(self._engine.create_runtime_config(), "configure the engine")
        self._kernels = self._tensorrt.checked(self._config.create_runtime_cache(), "make a kernel cache")
        self._tensorrt.checked(self._config.set_runtime_cache(self._kernels), "use a kernel cache")

        def compile_kernels() -> bytes:
            self._new_context(self._config)
            return bytes(self._tensorrt.checked(self._kernels.serialize(), "save its kernels"))

        cached("kernels", key, compile_kernels, self._kernels.deserialize)
        return self._new_context(self._config)

    def _bind(self, name: str, device: str) -> Tensor:
        api = self._tensorrt.api
        dtype = {api.float16: torch.float16, api.float32: torch.float32}[self._engine.get_tensor_dtype(name)]
        # PyTorch aligns each allocation to 512 bytes, and TensorRT needs 256.
        buffer = torch.zeros(tuple(self._engine.get_tensor_shape(name)), dtype=dtype, device=device)
        self._tensorrt.checked(self._context.set_tensor_address(name, buffer.data_ptr()), f"bind {name}")
        return buffer
