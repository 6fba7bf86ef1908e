from pathlib import Path
from typing import Annotated, Literal

import torch
from typer import Argument, Option

from desnow import training_data
from desnow.commands import options
from desnow.commands.console import progress_bar, say
from desnow.configs.recipe import Recipe
from desnow.export.converted import open_model
from desnow.export.folder import write_model
from desnow.model.errors import DesnowError
from desnow.model.training.checkpoint import recipe_from_another_release
from desnow.model.training.loop import Material, Trainer
from desnow.model.training.team import joined_team
from desnow.pipeline.pairs import find_pairs, has_pairs
from desnow.recipes import BUNDLED, read_recipe


def command(
    recipe_name: Annotated[str, Argument(metavar="RECIPE", help=f"A TOML file, or one of: {', '.join(BUNDLED)}.")],
    data: Annotated[Path, Option(metavar="FOLDER", help="Snow-free videos and images at any depth, or pairs.")],
    clean: options.CleanFolder = None,
    out: Annotated[Path | None, Option(metavar="FOLDER", help="Default: runs/ and the recipe's name.")] = None,
    device: Annotated[Literal["auto", "cpu", "cuda"], Option(case_sensitive=False, help="Where to train.")] = "auto",
    quiet: options.Quiet = False,
) -> None:
    """Train a model. If it is stopped, the same command carries on."""
    out = out or Path("runs", Path(recipe_name).stem)
    if device == "cuda" and not torch.cuda.is_available():
        raise DesnowError("PyTorch finds no CUDA device")
    if out.exists() and not out.is_dir():
        raise DesnowError(f"{out} is not a folder")

    with joined_team("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu") as team:
        quiet = quiet or not team.leads
        tell = (lambda _: None) if quiet else say
        recipe = read_recipe(recipe_name, recipe_from_another_release(out, team))
        material, description = _read_material(data, clean, recipe, quiet)
        trainer = Trainer(recipe, material, out, team, open_model(recipe.start_from) if recipe.start_from else None)
        if team.from_leader(not trainer.rounds_done and (out / "model").exists()):
            raise DesnowError(f"{out / 'model'} already exists: move it away, or give another --out")
        total = recipe.training.rounds
        tell(f"Learning from {description}")
        tell(f"Training on {team.size} × {team.device.type}, from round {trainer.rounds_done} of {total}")
        with progress_bar("Training", "rounds/s", quiet) as on_progress:
            for scores in trainer.rounds():
                on_progress(trainer.rounds_done, total)
                if scores:
                    tell(f"Round {trainer.rounds_done}: " + ", ".join(f"{k} {v:.2f}" for k, v in scores.items()))
        if team.leads:
            write_model(trainer.network, recipe.network, out / "model", recipe.largest_side_px)
            tell(f"Wrote {out / 'model'}: give it to --model")


def _read_material(data: Path, clean: Path | None, recipe: Recipe, quiet: bool) -> tuple[Material, str]:
    with progress_bar("Reading", "files/s", quiet) as on_progress:
        if not clean and not has_pairs(data):
            return training_data.from_footage(data, recipe, on_progress), f"simulated snow on {data}"
        pairs = find_pairs(data, clean, for_training=True)
        sets = ", ".join(dict.fromkeys(pair.set_name for pair in pairs))
        return training_data.from_pairs(pairs, recipe, on_progress), f"the pairs in {sets}"
