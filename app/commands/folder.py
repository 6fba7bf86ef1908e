"""A command whose IN is a folder."""

import json
from collections import Counter, defaultdict
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from natsort import natsorted
from rich import progress
from rich.table import Column, Table
from typer import BadParameter, Exit

from desnow.batch import Result, Unit, run_here, split_into_units
from desnow.commands.console import messages, model_line, printable, say, write_json
from desnow.folders import plan_folder
from desnow.model.errors import DesnowError
from desnow.pipeline.images.series import Frames
from desnow.pipeline.recording.source import Piece
from desnow.treatment import Task, Treatment
from desnow.workers import run_on_ray, run_on_workers


@dataclass(frozen=True)
class Batch:
    frames: Frames = "auto"
    png: bool = False
    workers: int = 1
    ray: str | None = None

    def check(self, is_folder: bool) -> None:
        if self != Batch() and not is_folder:
            raise BadParameter("--frames, --png, --workers and --ray are for folders")


def run_folder(task: Task, treatment: Treatment, batch: Batch, report: Path | None, quiet: bool) -> None:
    entries, results = plan_folder(task, batch.png, treatment.piece != Piece()), list[Result]()
    units = split_into_units(entries, treatment, batch.frames)
    sizes, done_bytes = {id(unit): unit.size for unit in units}, 0
    name = progress.TextColumn("{task.description}", markup=False)
    columns = progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeRemainingColumn(), name
    bar = progress.Progress(*columns, console=messages, transient=True, disable=quiet or not messages.is_terminal)
    line = bar.add_task("", total=max(sum(sizes.values()), 1))

    def show(unit: Unit, share: float) -> None:
        label = f"{len(results)}/{len(entries)} done; {printable(unit.entries[0].task.name)}"
        bar.update(line, completed=done_bytes + share * sizes[id(unit)], description=label)

    if batch.ray:
        finished = run_on_ray(units, treatment, batch.ray)
    else:
        finished = (
            run_on_workers(units, treatment, batch.workers) if batch.workers > 1 else run_here(units, treatment, show)
        )
    try:
        with bar, closing(finished):
            for unit, of_unit in finished:
                results += of_unit
                show(unit, 1)
                done_bytes += sizes[id(unit)]
                for error in dict.fromkeys(result.error for result in of_unit if result.error):
                    say(f"desnow: {error}")
    finally:
        results = natsorted(results, key=lambda result: result.entry.task.source.parts)
        if report:
            earlier = _rows_in(report)
            rows = map(_as_dict, results)
            write_json(
                report,
                {
                    "files": [
                        earlier.get(row["output"], {}) | row if row["status"] == "skipped" else row for row in rows
                    ]
                },
            )
    if not quiet:
        _summarise(results)
    if task.masks and not any(task.masks.rglob("*.png")) and any(result.status == "skipped" for result in results):
        raise DesnowError("the outputs exist already, so no mask was made: add --overwrite")
    if any(result.error for result in results):
        raise Exit(1)


def _rows_in(report: Path) -> dict[object, dict[str, object]]:
    """What an earlier run found out about the files that this one skips."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return {row["output"]: row for row in json.loads(report.read_bytes())["files"]}
    return {}


def _as_dict(result: Result) -> dict[str, object]:
    paths = {"input": str(result.entry.task.source), "output": str(result.entry.task.target)}
    return paths | {"status": result.status, "error": result.error} | result.details


def _summarise(results: list[Result]) -> None:
    """A row for each recording and each failure, and one for each folder of images."""
    numbers = (Column(name, justify="right") for name in ("frames", "fps"))
    table = Table(Column("file", overflow="fold"), "result", *numbers, Column("notes", overflow="fold"), box=None)
    folders = defaultdict[str, list[Result]](list)
    for result in results:
        name, details = printable(result.entry.task.name), result.details
        if result.error:
            table.add_row(name, result.status, "", "", printable(result.error))
        elif "treated_as" in details:
            folders[f"{PurePosixPath(name).parent}/"].append(result)
        elif details:
            figures = (str(details["frames"]), f"{details['fps']:.1f}") if "frames" in details else ("", "")
            table.add_row(name, result.status, *figures, printable("; ".join(details["notes"])))
    for name, images in folders.items():
        statuses = " and ".join(sorted({image.status for image in images}))
        table.add_row(name, statuses, str(len(images)), "", printable(_describe([image.details for image in images])))
    if table.row_count:
        messages.print(table)
    for line in dict.fromkeys(model_line(result.details) for result in results if "model" in result.details):
        say(line)
    counts, reasons = Counter(result.status for result in results), {"skipped": " as already done"}
    say(", ".join(f"{count} {status}{reasons.get(status, '')}" for status, count in sorted(counts.items())))


def _describe(images: list[dict[str, Any]]) -> str:
    sequences = max(sum(image.get("starts_sequence", 0) for image in images), 1)
    words = {
        "sequence": f"as frames of {sequences} sequences" if sequences > 1 else "as frames of a sequence",
        "still": "as stills",
        "label": "as labels or depth",
    }
    roles = [f"{count} {words[role]}" for role, count in Counter(image["treated_as"] for image in images).items()]
    return "; ".join([", ".join(roles), *dict.fromkeys(note for image in images for note in image.get("notes", ()))])
