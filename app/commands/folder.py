"""`desnow IN OUT`, where IN is a folder."""

from collections import Counter
from pathlib import Path

from rich import progress
from rich.table import Column, Table
from typer import Exit

from desnow.commands.console import messages, model_line, printable, say, write_json
from desnow.folders import Entry, Result, clean_folder, plan_folder
from desnow.processing import Processor


def run_folder(
    source: Path, target: Path, processor: Processor, overwrite: bool, report: Path | None, quiet: bool
) -> None:
    entries, results = plan_folder(source, target), list[Result]()
    name = progress.TextColumn("{task.description}", markup=False)
    columns = progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeRemainingColumn(), name
    try:
        with progress.Progress(
            *columns, console=messages, transient=True, disable=quiet or not messages.is_terminal
        ) as bar:
            task = bar.add_task("", total=1)

            def show(entry: Entry, share: float) -> None:
                label = f"{len(results) + 1}/{len(entries)} {printable(entry.source.name)}"
                bar.update(task, completed=share, description=label)

            for result in clean_folder(entries, processor, overwrite, show):
                results.append(result)
                if result.error:
                    say(f"desnow: {result.error}")
    finally:
        if report:
            write_json(report, {"files": [_as_dict(result) for result in results]})
    if not quiet:
        _summarise(results, source)
    if any(result.error for result in results):
        raise Exit(1)


def _as_dict(result: Result) -> dict[str, object]:
    paths = {"input": str(result.entry.source), "output": str(result.entry.target)}
    return paths | {"status": result.status, "error": result.error} | (result.report.as_dict() if result.report else {})


def _summarise(results: list[Result], source: Path) -> None:
    numbers = (Column(name, justify="right") for name in ("frames", "fps"))
    table = Table(Column("file", overflow="fold"), "result", *numbers, Column("notes", overflow="fold"), box=None)
    for result in results:
        name, done = printable(str(result.entry.source.relative_to(source))), result.report
        if done:
            table.add_row(name, result.status, str(done.frames), f"{done.fps:.1f}", printable("; ".join(done.notes)))
        elif result.error:
            table.add_row(name, result.status, "", "", printable(result.error))
    if table.row_count:
        messages.print(table)
    for line in dict.fromkeys(model_line(result.report) for result in results if result.report):
        say(line)
    counts = Counter(result.status for result in results)
    reasons = {"skipped": " as already done"}
    say(", ".join(f"{count} {status}{reasons.get(status, '')}" for status, count in sorted(counts.items())))
