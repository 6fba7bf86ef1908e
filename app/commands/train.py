import hashlib
import tomllib
from pathlib import Path
from typing import Annotated, Literal

import torch
from pydantic import ValidationError
from typer import Argument, Option

from desnow import configs
from desnow.commands import options
from desnow.commands.console import progress_bar, say
from desnow.configs.recipe import Recipe
from desnow.export.folder import write_model
from desnow.model.errors import DesnowError, describe_invalid
from desnow.model.planes import Planes
from desnow.model.training.loop import Trainer
from desnow.pipeline.clips import IMAGE_SUFFIXES, VIDEO_SUFFIXES, compress, media_files, read_clip


def command(
    recipe_name: Annotated[str, Argument(metavar="RECIPE", help="A TOML file, or `fast` for the bundled recipe.")],
    data: Annotated[Path, Option(metavar="FOLDER", help="Snow-free videos and images, at any depth.")],
    out: Annotated[Path | None, Option(metavar="FOLDER", help="Default: runs/ and the recipe's name.")] = None,
    device: Annotated[Literal["auto", "cpu", "cuda"], Option(case_sensitive=False, help="Where to train.")] = "auto",
    quiet: options.Quiet = False,
) -> None:
    """Train a model. If it is stopped, the same command carries on."""
    recipe = read_recipe(recipe_name)
    out = out or Path("runs", Path(recipe_name).stem)
    if device == "cuda" and not torch.cuda.is_available():
        raise DesnowError("PyTorch finds no CUDA device")
    place = torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu")
    tell = (lambda _: None) if quiet else say

    if out.exists() and not out.is_dir():
        raise DesnowError(f"{out} is not a folder")
    paths = media_files(data, VIDEO_SUFFIXES | IMAGE_SUFFIXES)
    if not paths:
        raise DesnowError(f"{data} has no videos or images")
    # Sizes alone, so that a run can carry on after its footage has moved.
    footage_id = hashlib.sha256(str([path.stat().st_size for path in paths]).encode()).hexdigest()
    trainer = Trainer(recipe, _read_footage(paths, recipe, quiet), footage_id, compress, out, place)
    if not trainer.rounds_done and (out / "model").exists():
        raise DesnowError(f"{out / 'model'} already exists: move it away, or give another --out")
    total = recipe.training.rounds
    tell(f"Training on {place}, from round {trainer.rounds_done} of {total}")
    with progress_bar("Training", "rounds/s", quiet) as on_progress:
        for scores in trainer.rounds():
            on_progress(trainer.rounds_done, total)
            if scores:
                tell(f"Round {trainer.rounds_done}: " + ", ".join(f"{k} {v:.2f}" for k, v in scores.items()))
    write_model(trainer.network, recipe.network, out / "model")
    tell(f"Wrote {out / 'model'}: give it to --model")


def read_recipe(name: str) -> Recipe:
    bundled = {path.stem: path for path in Path(configs.__file__).parent.glob("*.toml")}
    path = bundled.get(name.lower(), Path(name))
    if not path.is_file():
        raise DesnowError(f"no recipe {name}: give {', '.join(sorted(bundled))} or a TOML file")
    try:
        return Recipe.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
    except ValidationError as error:
        raise DesnowError(f"{path}: {describe_invalid(error)}") from error
    except UnicodeDecodeError as error:
        raise DesnowError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise DesnowError(f"{path} is not valid TOML: {error}") from error


def _read_footage(paths: list[Path], recipe: Recipe, quiet: bool) -> list[Planes]:
    footage, spare_bytes = [], recipe.data.max_memory_gb * 1e9
    with progress_bar("Reading", "files/s", quiet) as on_progress:
        for path in paths:
            footage.append(read_clip(path, recipe.data.max_frames_per_video))
            spare_bytes -= sum(plane.nbytes for plane in footage[-1])
            if spare_bytes < 0:
                raise DesnowError("the footage needs more than data.max_memory_gb: lower data.max_frames_per_video")
            on_progress(len(footage), len(paths))
    return footage
