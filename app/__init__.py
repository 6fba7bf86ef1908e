"""Removes falling snow from video and photographs.

report = desnow.process("snowy.mp4", "clear.mp4")

desnower = desnow.Desnower()
clear = desnower(frame)
"""

import importlib
from typing import TYPE_CHECKING

from desnow._version import __version__

if TYPE_CHECKING:
    from desnow.desnower import Cleaned, Desnower
    from desnow.model.errors import DesnowError
    from desnow.processing import Report, process

__all__ = ["Cleaned", "DesnowError", "Desnower", "Report", "__version__", "process"]

# Loaded on first use, so that `import desnow` brings in no codec or runtime.
_HOMES = {
    "Cleaned": "desnower",
    "Desnower": "desnower",
    "DesnowError": "model.errors",
    "Report": "processing",
    "process": "processing",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'desnow' has no attribute {name!r}")
    return getattr(importlib.import_module(f"desnow.{_HOMES[name]}"), name)
