"""The one exception that users are meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError

TRAIN_EXTRA_PACKAGES = ("torch", "onnx", "onnxscript", "onnx_safetensors", "safetensors", "tensorboard")


class DesnowError(Exception):
    """A failure whose message, one line, names the cause."""


def describe_invalid(error: ValidationError) -> str:
    problems = (
        (".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")) for problem in error.errors()
    )
    return "; ".join(f"{key}: {message}" if key else message for key, message in problems)


@contextmanager
def needs_train_extra(feature: str) -> Iterator[None]:
    """Wrap imports that a plain install lacks."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in TRAIN_EXTRA_PACKAGES:
            raise
        raise DesnowError(f"{feature} needs {error.name}: in desnow's folder, run pip install '.[train]'") from error
