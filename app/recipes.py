"""Reads a recipe, and fills in what it leaves out from a bundled one."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from desnow import configs
from desnow.configs.recipe import ARCHITECTURES, Recipe
from desnow.export.converted import open_model
from desnow.model.errors import DesnowError, describe_invalid
from desnow.settings_files import read_toml

BUNDLED = {path.stem: path for path in sorted(Path(configs.__file__).parent.glob("*.toml"))}

Tables = dict[str, Any]


def read_recipe(name: str, begun: Recipe | None = None) -> Recipe:
    """A bundled recipe by name, or any other by its path. A run that was `begun` under other bundled recipes keeps
    its own, unless the user's file contradicts it."""
    path = BUNDLED.get(name.lower(), Path(name))
    if not path.is_file():
        raise DesnowError(f"no recipe {name}: give {', '.join(BUNDLED)} or a TOML file")
    if begun and _goes_on(begun, path):
        return begun
    try:
        recipe = Recipe.model_validate(_completed(path))
    except ValidationError as error:
        raise DesnowError(f"{path}: {describe_invalid(error)}") from error
    stages = recipe.network, getattr(recipe.network, "first", None)
    if recipe.start_from and open_model(recipe.start_from).descriptor.network not in stages:
        raise DesnowError(
            f"{path}: [network] differs from that of {recipe.start_from}, which it starts from: remove it"
        )
    return recipe


def _goes_on(begun: Recipe, path: Path) -> bool:
    stored, today = begun.model_dump(mode="json"), _completed(path)
    own = {} if path in BUNDLED.values() else {key: value for key, value in read_toml(path).items() if key != "base"}
    is_same_kind = (_architecture(today), today.get("start_from")) == (_architecture(stored), begun.start_from)
    return begun.is_for_video and is_same_kind and _merged(stored, own) == stored  # SnowFormer's have not changed


def _completed(path: Path) -> Tables:
    tables, prefix = read_toml(path), ""
    if isinstance(start := tables.get("start_from"), str):
        network = open_model(start).descriptor.network.model_dump()
        wanted = _architecture(tables) or str(tables.get("base", "")).lower()
        if (network["architecture"], wanted) == ("fast", "quality"):
            network = {"architecture": "quality", "first": network}
        else:
            prefix = "tune-"
        tables = _merged({"network": network}, tables)
    architecture = _architecture(tables)
    usual = prefix + (architecture if architecture in ARCHITECTURES else "fast")
    if (base_path := BUNDLED.get(str(tables.pop("base", usual)).lower())) is None:
        raise DesnowError(f"{path}: base must be one of {', '.join(BUNDLED)}")
    if base_path == path:
        return tables
    base = _completed(base_path)
    if path == BUNDLED["quality"]:  # it learns from the same samples as fast, with a network of its own
        del base["network"]
    elif architecture in ARCHITECTURES and architecture != _architecture(base):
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
