"""The one exception that users are meant to see."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from pydantic import ValidationError

OPTIONAL_PACKAGES = {
    *("torch", "onnx", "onnxscript", "onnx_safetensors", "safetensors", "tensorboard"),
    *("tensorrt_rtx", "torch_tensorrt", "rosbags", "mcap", "zstandard", "ray"),
}

_AFTER_SCHEME = re.compile(
    r"((?:rtsp|rtps|rstp|http)s?[:;]?[/\\]+|\w://)(?:.*@|\S*(?:pass|pwd|token)\S*)", re.IGNORECASE
)
_LOGIN_AND_HOST = re.compile(r"(?<![\w/])(\w+):(?![/\\])\S+@(?=[\w.-]+(?:[:/\\]|\s|$))")


class DesnowError(Exception):
    """A failure whose message, one line, names the cause."""

    def __init__(self, message: str) -> None:
        super().__init__(redacted(message))


class NotAPhotographError(DesnowError):
    """An image with more pixels than a camera gives, or pixels of another kind."""


def redacted(text: str) -> str:
    """For an address given where a file or a number belongs, or mistyped. A path has lost one of its slashes."""
    text = _AFTER_SCHEME.sub(r"\1***", text)
    return _LOGIN_AND_HOST.sub(r"\1:***@", text)


def describe_invalid(error: ValidationError) -> str:
    problems = (
        (".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")) for problem in error.errors()
    )
    return "; ".join(f"{key}: {message}" if key else message for key, message in problems)


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]


@contextmanager
def needs_extra(
    extra: Literal["train", "export", "tensorrt", "torch-tensorrt", "ros", "ray"], feature: str
) -> Iterator[None]:
    """Wrap imports that a plain install lacks."""
    try:
        yield
    except (ImportError, OSError) as error:  # OSError: a library that the package loads is missing
        if not isinstance(error, ModuleNotFoundError) or error.name not in OPTIONAL_PACKAGES:
            raise DesnowError(f"{feature} cannot be loaded: {first_line(error)}") from error
        raise DesnowError(f"{feature} needs {error.name}: in desnow's folder, run pip install '.[{extra}]'") from error
