from bisect import insort
from pathlib import Path
from typing import Annotated

from PIL import Image
from rich.table import Column, Table
from typer import Argument, Option

from desnow.commands import options
from desnow.commands.console import progress_bar, results, write_json
from desnow.engine import STILLS_MODEL, VIDEO_MODEL, Engine
from desnow.model.metrics import Scores, mean_scores
from desnow.pipeline.files import check_target
from desnow.pipeline.images.contact_sheet import sheet_row, write_sheet
from desnow.pipeline.images.writing import image_format
from desnow.pipeline.pairs import find_pairs
from desnow.pipeline.tiling import Overlaps
from desnow.scoring import score_pair

HEADINGS = {
    "rgb_psnr_db": "RGB PSNR",
    "ssim": "SSIM",
    "input_db": "input dB",
    "gain_db": "gain dB",
    "chroma_gain_db": "chroma",
    "movers_gain_db": "movers",
    "psnr_db": "PSNR dB",
    "damaged_ppm": "harm ppm",
}
SHEET_ROWS = 8

Sets = dict[str, dict[str, Scores]]


def command(
    folder: Annotated[Path, Argument(metavar="PAIRS", help="Holds snow/NAME and clean/NAME, or a known data set.")],
    clean: options.CleanFolder = None,
    model: options.Model = None,
    backend: options.Backend = "auto",
    dehaze: options.Dehaze = 0,
    full_size: options.FullSize = False,
    overlaps: Annotated[Overlaps, Option(case_sensitive=False, help="`mean` is SnowFormer's authors' way.")] = "blend",
    float32: Annotated[bool, Option("--float32", help="Run the model in float32, as they do.")] = False,
    clips: Annotated[bool, Option("--clips", "--each", help="Show each clip or image, and not only means.")] = False,
    sheet: Annotated[Path | None, Option(metavar="IMAGE", help="Write a contact sheet of the worst cases.")] = None,
    json_file: options.JsonFile = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the sheet if it exists.")] = False,
) -> None:
    """Score a model on pairs with and without snow: images, folders of frames, or videos."""
    pairs = find_pairs(folder, clean)
    if sheet:
        image_format(sheet)
        for path in (path for pair in pairs for both in pair.files for path in both):
            check_target(sheet, path, overwrite)
    if model is None:
        model = VIDEO_MODEL if any(pair.is_video or len(pair.files) > 1 for pair in pairs) else STILLS_MODEL
    engine = Engine(model=model, backend=backend, dehaze=dehaze, full_size=full_size, full_precision=float32)

    sets: Sets = {}
    images: Sets = {}
    worst: list[tuple[float, Image.Image]] = []
    with progress_bar("Scoring", "pairs/s") as on_progress:
        for done, pair in enumerate(pairs, 1):
            scored = score_pair(pair, engine.new_stream(overlaps))
            sets.setdefault(pair.set_name, {})[pair.name] = scored.scores
            images.setdefault(pair.set_name, {}).update(scored.images)
            if sheet and (len(worst) < SHEET_ROWS or scored.worst_db < worst[-1][0]):
                label = f"{pair.set_name}/{pair.name}: {scored.worst_db:.2f} dB. Input, output, reference"
                insort(worst, (scored.worst_db, sheet_row(label, scored.worst)), key=lambda row: row[0])
                del worst[SHEET_ROWS:]
            on_progress(done, len(pairs))

    means = {name: mean_scores(scores.values()) for name, scores in sets.items()}
    results.print(_table(means, sets if clips else {}))
    if json_file:
        settings = {"model": model, "weights_sha256": engine.weights_sha256, "overlaps": overlaps}
        run = {"dehaze": dehaze, "full_size": full_size, "precision": engine.choice.backend.precision}
        write_json(json_file, settings | run | {"means": means, "clips": sets, "images": images})
    if sheet:
        write_sheet([row for _, row in worst], sheet, overwrite)


def _table(means: dict[str, Scores], sets: Sets) -> Table:
    keys = [key for key in HEADINGS if any(key in scores for scores in means.values())]
    table = Table(Column("set", overflow="fold"), *(Column(HEADINGS[key], justify="right") for key in keys), box=None)

    def cells(scores: Scores) -> list[str]:
        return [f"{scores[key]:.{4 if key == 'ssim' else 2}f}" if key in scores else "" for key in keys]

    for name, scores in means.items():
        table.add_row(name, *cells(scores))
        for clip, clip_scores in sets.get(name, {}).items():
            table.add_row(f"  {clip}", *cells(clip_scores), style="dim")
    return table
