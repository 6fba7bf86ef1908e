"""A module at one shape and precision, traced as TensorRT wants it."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

SUMS = {Tensor.mean, functional.adaptive_avg_pool2d, functional.layer_norm}


@dataclass(frozen=True)
class FixedGraph:
    module: nn.Module
    """Takes the inputs in order, and returns a tuple of the outputs."""
    shapes: dict[str, list[int]]
    """Of each input."""
    outputs: list[str]
    dtype: torch.dtype

    def example_inputs(self) -> dict[str, Tensor]:
        return {name: torch.zeros(shape, dtype=self.dtype) for name, shape in self.shapes.items()}

    def trace(self) -> torch.export.ExportedProgram:
        with warnings.catch_warnings(action="ignore"):
            return torch.export.export(_Named(self.module), (), self.example_inputs(), strict=False)


class _Named(nn.Module):
    """Keywords become the names of the traced graph's inputs."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, **inputs: Tensor) -> tuple[Tensor, ...]:
        with _WideSums():
            return tuple(self.inner(*inputs.values()))


class _WideSums(TorchFunctionMode):
    """PyTorch sums float16 in float32 by itself. TensorRT keeps to the graph's types, and a sum over a tile's pixels
    overflows float16, so the casts are written out."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func not in SUMS or args[0].dtype != torch.float16:
            return func(*args, **kwargs or {})
        args, kwargs = tree_map_only(Tensor, Tensor.float, (args, kwargs or {}))
        return func(*args, **kwargs).half()
