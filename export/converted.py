"""Turns the authors' checkpoint into a model's folder, once, and keeps that in the user's cache."""

import hashlib
import tempfile
from pathlib import Path

from desnow.configs.recipe import SnowFormerRecipe
from desnow.export.cache import cache_folder
from desnow.model.descriptor import Model, find_model
from desnow.model.errors import DesnowError, needs_extra

CHECKPOINT_SUFFIXES = (".pth", ".pt")


def open_model(name_or_path: str | Path) -> Model:
    """A bundled model by name, a model's folder, or a checkpoint of SnowFormer's authors."""
    path = Path(name_or_path)
    if path.suffix.lower() not in CHECKPOINT_SUFFIXES or not path.is_file():
        return find_model(name_or_path)
    with path.open("rb") as file:
        folder = cache_folder() / "models" / hashlib.file_digest(file, "sha256").hexdigest()
    try:
        return find_model(folder)
    except DesnowError:
        _convert(path, folder)
        return find_model(folder)


def _convert(checkpoint: Path, folder: Path) -> None:
    with needs_extra("train", f"reading {checkpoint.name}"):
        from desnow.export.folder import write_model
        from desnow.model.snowformer.authors import load_authors_checkpoint

    network = load_authors_checkpoint(checkpoint)
    folder.mkdir(parents=True, exist_ok=True)
    # Each file appears whole, so that two runs may convert at once, and a killed one leaves nothing half written.
    with tempfile.TemporaryDirectory(dir=folder) as workspace:
        write_model(network, SnowFormerRecipe(), Path(workspace))
        for part in Path(workspace).iterdir():
            part.replace(folder / part.name)
