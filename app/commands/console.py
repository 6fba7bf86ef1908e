"""What commands show: messages and progress on stderr, results on stdout."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from rich import progress
from rich.console import Console
from rich.text import Text

from desnow.pipeline.files import appearing_whole
from desnow.pipeline.job import OnProgress, Outcome

# Markup is off, so that brackets and colons in users' file names stay text.
messages = Console(stderr=True, markup=False, emoji=False, highlight=False)
results = Console(markup=False, emoji=False, highlight=False)


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def say(line: str) -> None:
    messages.print(printable(line), soft_wrap=True)


def model_line(facts: Mapping[str, object]) -> str:
    return "Model {model} on {backend} ({device}, {precision}): {backend_reason}".format_map(facts)


class _Sayer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"Note: {record.getMessage()}")


def show_notes(shown: bool) -> None:
    """What the library logs while it works, such as an engine being built."""
    log = logging.getLogger("desnow")
    log.handlers = [_Sayer()]
    log.setLevel(logging.INFO if shown else logging.ERROR)


def summarise(outcome: Outcome, target: Path) -> None:
    if outcome.frames > 1 and not outcome.topics:
        say(f"Decoded by {outcome.decoder}, encoded by {outcome.codec}")
    if outcome.resumed_frames:
        say(f"Carried on after frame {outcome.resumed_frames}")
    amount = f"{outcome.frames} frames" if outcome.frames != 1 else f"{outcome.width}×{outcome.height}"
    say(f"Wrote {target}: {amount} in {outcome.seconds:.1f} s" + f", {outcome.fps:.1f} fps" * (outcome.frames > 1))
    for note in outcome.notes:
        say(f"Note: {note}")


def write_json(path: Path, values: object) -> None:
    with appearing_whole(path, overwrite=True) as partial:
        partial.write_text(json.dumps(values, indent=2) + "\n")


class _RateColumn(progress.ProgressColumn):
    def render(self, task: progress.Task) -> Text:
        return Text(f"{task.speed or 0:.1f} {task.fields['rate_unit']}")


@contextmanager
def progress_bar(label: str, rate_unit: str = "fps", quiet: bool = False) -> Iterator[OnProgress]:
    columns = label, progress.BarColumn(), progress.MofNCompleteColumn(), _RateColumn(), progress.TimeRemainingColumn()
    hidden = quiet or not messages.is_terminal
    with progress.Progress(*columns, "left", console=messages, transient=True, disable=hidden) as bar:
        task = bar.add_task(label, total=None, rate_unit=rate_unit)
        yield lambda done, expected: bar.update(task, completed=done, total=expected and max(done, expected))
