"""The `desnow` command: picks a subcommand, and turns failures into one line and an exit status."""

import importlib
import os
import signal
import sys
import threading
from typing import NoReturn

COMMANDS = {
    "bench": "measure speed, beside a plain transcode and FFmpeg's tmedian",
    "doctor": "try the GPU, back ends and codecs, and say what would be faster",
    "eval": "score a model on pairs with and without snow",
    "export": "write a model as ONNX or as a TensorRT engine",
    "serve": "clean many cameras, with a page and metrics",
    "simulate": "add simulated snow to a video or an image",
    "train": "train a model from a recipe",
}
FAILED, INTERRUPTED, SIGNALLED = 1, 130, 128


def main() -> None:
    # These unwind like Ctrl-C, so that unfinished files are removed, unless `nohup` or the like says to ignore them.
    for stop in signal.Signals:
        if stop.name in ("SIGTERM", "SIGHUP") and signal.getsignal(stop) is signal.SIG_DFL:
            signal.signal(stop, lambda number, _: sys.exit(SIGNALLED + number))
    os.environ.setdefault("OPENCV_LOG_LEVEL", "ERROR")  # it warns of every TIFF tag that it does not know
    try:
        _run(sys.argv[1:])
    except KeyboardInterrupt:
        status = INTERRUPTED
    except SystemExit as ending:
        status = int(ending.code or 0)
    # Python's shutdown can crash under a camera's thread that is still inside FFmpeg or a runtime.
    if any(thread.name == "desnow-background" for thread in threading.enumerate()):
        os._exit(status)
    sys.exit(status)


def _run(arguments: list[str]) -> NoReturn:
    # Imported here, so that Ctrl-C while they load is as quiet as at any later time.
    import typer

    from desnow.commands.console import say, show_notes
    from desnow.model.errors import DesnowError, needs_extra, redacted

    name = arguments.pop(0) if arguments and arguments[0] in COMMANDS else None
    others = "\b\nOther commands:\n" + "\n".join(f"  desnow {name:9} {text}" for name, text in COMMANDS.items())
    program = f"desnow {name}" if name else "desnow"
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    show_notes("--quiet" not in arguments)
    try:
        with needs_extra("train", program):
            command = importlib.import_module(f"desnow.commands.{name or 'clean'}").command
        app.command(epilog=None if name else others, no_args_is_help=name not in ("bench", "doctor"))(command)
        sys.exit(app(arguments, prog_name=program, help_option_names=["-h", "--help"], standalone_mode=False))
    except typer.TyperException as error:
        error.message = redacted(error.message)
        error.show()  # type: ignore[attr-defined]
        sys.exit(error.exit_code)
    except (DesnowError, OSError) as error:
        say(f"desnow: {redacted(str(error))}")
        sys.exit(FAILED)
