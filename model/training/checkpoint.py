"""The file from which a stopped run carries on."""

import os
from pathlib import Path

import torch
from torch import nn

from desnow.configs.recipe import Recipe
from desnow.model.errors import DesnowError
from desnow.model.training.optimiser import Optimiser

FORMAT_VERSION = 1


def save_checkpoint(path: Path, recipe: Recipe, rounds_done: int, network: nn.Module, optimiser: Optimiser) -> None:
    contents = {
        "format_version": FORMAT_VERSION,
        "recipe": recipe.model_dump(mode="json"),
        "rounds_done": rounds_done,
        "network": network.state_dict(),
        "optimiser": optimiser.state_dict(),
    }
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        torch.save(contents, file)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def load_checkpoint(path: Path, recipe: Recipe, network: nn.Module, optimiser: Optimiser) -> int:
    """Restore the network and optimiser, and return the rounds done."""
    try:
        contents = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # the unpickler lets out whatever a broken file makes it trip on
        raise DesnowError(f"{path} is damaged: move it away to start again") from error
    if contents.get("format_version") != FORMAT_VERSION:
        raise DesnowError(f"{path} is not a checkpoint that this version of desnow can read")
    if Recipe.model_validate(contents["recipe"]) != recipe:
        raise DesnowError(f"{path} belongs to a different recipe: restore that one, or give another --out")
    network.load_state_dict(contents["network"])
    optimiser.load_state_dict(contents["optimiser"])
    return int(contents["rounds_done"])
