"""The one exception that users are meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from pydantic import ValidationError

OPTIONAL_PACKAGES = {
    *("torch", "onnx", "onnxscript", "onnx_safetensors", "safetensors", "tensorboard"),
    *("tensorrt_rtx", "torch_tensorrt"),
}


class DesnowError(Exception):
    """A failure whose message, one line, names the cause."""


def describe_invalid(error: ValidationError) -> str:
    problems = (
        (".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")) for problem in error.errors()
    )
    return "; ".join(f"{key}: {message}" if key else message for key, message in problems)


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]


@contextmanager
def needs_extra(extra: Literal["train", "export", "tensorrt", "torch-tensorrt"], feature: str) -> Iterator[None]:
    """Wrap imports that a plain install lacks."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in OPTIONAL_PACKAGES:
            raise
        raise DesnowError(f"{feature} needs {error.name}: in desnow's folder, run pip install '.[{extra}]'") from error
