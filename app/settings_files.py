"""Reads the TOML files that users write."""

import tomllib
from pathlib import Path
from typing import Any

from desnow.model.errors import DesnowError


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise DesnowError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise DesnowError(f"{path} is not valid TOML: {error}") from error
