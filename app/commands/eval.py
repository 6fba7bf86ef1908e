from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from rich.table import Column, Table
from typer import Argument, Option

from desnow.commands import options
from desnow.commands.console import progress_bar, results, write_json
from desnow.engine import Engine
from desnow.model.metrics import Scores, mean_scores, score_clip
from desnow.model.planes import Planes
from desnow.pipeline.desnowing import stitch
from desnow.pipeline.pairs import Pair, find_pairs

HEADINGS = {
    "input_db": "input dB",
    "gain_db": "gain dB",
    "chroma_gain_db": "chroma",
    "movers_gain_db": "movers",
    "psnr_db": "PSNR dB",
    "damaged_ppm": "harm ppm",
}


def command(
    folder: Annotated[Path, Argument(metavar="PAIRS", help="Holds snow/NAME and clean/NAME, or sets that do.")],
    model: options.Model = "fast",
    backend: options.Backend = "auto",
    clips: Annotated[bool, Option("--clips", help="Show each clip, as well as each set's mean.")] = False,
    json_file: options.JsonFile = None,
) -> None:
    """Score a model on pairs of snowy and clean clips."""
    pairs, engine = find_pairs(folder), Engine(model, backend)
    sets: dict[str, dict[str, Scores]] = {}
    with progress_bar("Scoring", "clips/s") as on_progress:
        for done, pair in enumerate(pairs, 1):
            sets.setdefault(pair.set_name, {})[pair.snowy.stem] = score_clip(_frames(pair, engine))
            on_progress(done, len(pairs))

    means = {name: mean_scores(scores.values()) for name, scores in sets.items()}
    table = Table(
        Column("set", overflow="fold"), *(Column(heading, justify="right") for heading in HEADINGS.values()), box=None
    )
    for name, scores_by_clip in sets.items():
        table.add_row(name, *_cells(means[name]))
        for clip, scores in scores_by_clip.items() if clips else ():
            table.add_row(f"  {clip}", *_cells(scores), style="dim")
    results.print(table)
    if json_file:
        write_json(json_file, {"weights_sha256": engine.model.weights_sha256(), "means": means, "clips": sets})


def _frames(pair: Pair, engine: Engine) -> Iterator[tuple[Planes, Planes, Planes]]:
    tile, infer = engine.new_stream()
    for snowy, clean in pair.pictures():
        yield snowy.for_model(), stitch(infer(tile(snowy))).for_model(), clean.for_model()


def _cells(scores: Scores) -> list[str]:
    return [f"{scores[key]:.2f}" if key in scores else "" for key in HEADINGS]
