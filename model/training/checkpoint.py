"""The file from which a stopped run carries on."""

import io
import os
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from torch import nn

from desnow.configs.recipe import Recipe
from desnow.model.errors import DesnowError
from desnow.model.training.optimiser import Optimiser
from desnow.model.training.team import Team

FORMAT_VERSION = 1
CHECKPOINT_FILE = "checkpoint.pt"


@dataclass
class Checkpoint:
    path: Path
    recipe: Recipe
    footage_id: str
    network: nn.Module
    optimiser: Optimiser
    begun_by: str | None = version("desnow")
    """The release, whose bundled recipes filled in the run's own."""

    def save(self, rounds_done: int) -> None:
        contents = {
            "format_version": FORMAT_VERSION,
            "begun_by": self.begun_by,
            "recipe": self.recipe.model_dump(mode="json"),
            "footage_id": self.footage_id,
            "rounds_done": rounds_done,
            "network": self.network.state_dict(),
            "optimiser": self.optimiser.state_dict(),
        }
        partial = self.path.with_suffix(".partial")
        with partial.open("wb") as file:
            torch.save(contents, file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(self.path)

    def restore(self, team: Team) -> int:
        """Load the network and optimiser, if they were ever saved, and return the rounds done."""
        if not (contents := _read(self.path, team)):
            return 0
        if Recipe.model_validate(contents["recipe"]) != self.recipe:
            raise DesnowError(f"{self.path} belongs to a different recipe: restore that one, or give another --out")
        if contents["footage_id"] != self.footage_id:
            raise DesnowError(f"{self.path} belongs to different footage: restore that, or give another --out")
        self.network.load_state_dict(contents["network"])
        self.optimiser.load_state_dict(contents["optimiser"])
        self.begun_by = contents.get("begun_by")
        return int(contents["rounds_done"])


def recipe_from_another_release(folder: Path, team: Team) -> Recipe | None:
    """What the run in `folder` was following, if the bundled recipes may have changed since."""
    contents = _read(folder / CHECKPOINT_FILE, team)
    return (
        Recipe.model_validate(contents["recipe"])
        if contents and contents.get("begun_by") != version("desnow")
        else None
    )


def _read(path: Path, team: Team) -> dict[str, Any] | None:
    # Machines need not share a disk.
    saved = team.from_leader(path.read_bytes() if team.leads and path.exists() else None)
    if saved is None:
        return None
    try:
        contents: dict[str, Any] = torch.load(io.BytesIO(saved), map_location="cpu", weights_only=True)
    except Exception as error:  # the unpickler lets out whatever a broken file makes it trip on
        raise DesnowError(f"{path} is damaged: move it away to start again") from error
    if contents.get("format_version") != FORMAT_VERSION:
        raise DesnowError(f"{path} is not a checkpoint that this version of desnow can read")
    return contents
