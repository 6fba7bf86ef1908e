"""Reads a recipe, and fills in what it leaves out from a bundled one."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from desnow import configs
from desnow.configs.recipe import Recipe
from desnow.export.converted import open_model
from desnow.model.errors import DesnowError, describe_invalid
from desnow.settings_files import read_toml

BUNDLED = {path.stem: path for path in sorted(Path(configs.__file__).parent.glob("*.toml"))}

Tables = dict[str, Any]


def read_recipe(name: str) -> Recipe:
    """A bundled recipe by name, or any other by its path."""
    path = BUNDLED.get(name.lower(), Path(name))
    if not path.is_file():
        raise DesnowError(f"no recipe {name}: give {', '.join(BUNDLED)} or a TOML file")
    try:
        recipe = Recipe.model_validate(_completed(path))
    except ValidationError as error:
        raise DesnowError(f"{path}: {describe_invalid(error)}") from error
    if recipe.start_from and recipe.network != open_model(recipe.start_from).descriptor.network:
        raise DesnowError(
            f"{path}: [network] differs from that of {recipe.start_from}, which it starts from: remove it"
        )
    return recipe


def _completed(path: Path) -> Tables:
    tables = read_toml(path)
    if isinstance(start := tables.get("start_from"), str):
        tables = _merged({"network": open_model(start).descriptor.network.model_dump()}, tables)
    architecture = _architecture(tables)
    usual = ("tune-" if start else "") + (architecture if architecture in ("fast", "snowformer") else "fast")
    if (base_path := BUNDLED.get(str(tables.pop("base", usual)).lower())) is None:
        raise DesnowError(f"{path}: base must be one of {', '.join(BUNDLED)}")
    if base_path == path:
        return tables
    base = _completed(base_path)
    if architecture in ("fast", "snowformer") and architecture != _architecture(base):
        raise DesnowError(f"{path}: its network is {architecture}, but its base trains {_architecture(base)}")
    return _merged(base, tables)


def _architecture(tables: Tables) -> str:
    network = tables.get("network")
    return str(network.get("architecture", "")) if isinstance(network, dict) else ""


def _merged(base: Tables, changes: Tables) -> Tables:
    both = (
        key for key in base.keys() & changes.keys() if isinstance(base[key], dict) and isinstance(changes[key], dict)
    )
    return base | changes | {key: base[key] | changes[key] for key in both}
