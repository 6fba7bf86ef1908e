"""TensorRT-RTX or TensorRT 10 and 11, which share their calls. They fail by returning None or False, and log why."""

import importlib
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from desnow.model.errors import DesnowError

T = TypeVar("T")

PLAIN, RTX = "tensorrt", "tensorrt_rtx"


class TensorRt:
    def __init__(self, package: str) -> None:
        api: Any = importlib.import_module(package)
        errors: list[str] = []

        class Collector(api.ILogger):  # type: ignore[misc]
            def log(self, severity: Any, message: str) -> None:
                if severity in (api.ILogger.INTERNAL_ERROR, api.ILogger.ERROR):
                    errors.append(" ".join(message.split()))

        self.api, self.logger, self._errors = api, Collector(), errors
        self.is_rtx = package == RTX
        self.version = f"TensorRT{'-RTX' * self.is_rtx} {api.__version__}"

    def new(self, kind: str) -> Any:
        """A Builder or a Runtime."""
        made = None
        with suppress(TypeError):  # how the bindings tell that CUDA would not start
            made = getattr(self.api, kind)(self.logger)
        return self.checked(made, "start")

    def checked(self, result: T | None, action: str) -> T:
        """The result of a call, unless it means failure."""
        errors, self._errors[:] = self._errors[-2:], []
        if result is None or result is False:
            raise DesnowError(": ".join([f"{self.version} could not {action}", *errors]))
        return result


@cache
def load_tensorrt(package: str) -> TensorRt:
    """One for each process, as TensorRT keeps the first logger that it is given."""
    return TensorRt(package)
