import os
import re
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

from desnow._version import __version__
from desnow.commands import options
from desnow.commands.console import model_line, progress_bar, results, say, summarise, write_json
from desnow.commands.folder import Batch, run_folder
from desnow.engine import MIN_TILE_PX, VIDEO_MODEL
from desnow.export.converted import open_model
from desnow.pipeline.encoder import Encoding
from desnow.pipeline.files import check_target
from desnow.pipeline.labels import Labels
from desnow.pipeline.live.address import is_live, is_url
from desnow.pipeline.recording.source import Piece
from desnow.processing import Removal
from desnow.treatment import Task


def _show_version(asked: bool) -> None:
    if asked:
        results.print(f"desnow {__version__}")
        raise Exit


def _seconds(text: str) -> float:
    if not re.fullmatch(r"\s*(\d+:){0,2}(\d+[.,]?\d*|\.\d+)\s*", text):
        raise BadParameter("give seconds, MM:SS or HH:MM:SS")
    return sum(float(part) * 60**place for place, part in enumerate(text.replace(",", ".").split(":")[::-1]))


def command(
    source: Annotated[
        str, Argument(metavar="IN", help="A video, image, bag or folder; - for stdin; rtsp://, http://, camera:0.")
    ],
    target: Annotated[
        str, Argument(metavar="OUT", help=".mp4, .mkv, .y4m...; .jpg, .png...; rtsp://, or - for stdout.")
    ],
    model: options.Model = None,
    backend: options.Backend = "auto",
    strength: Annotated[float, Option(min=0, max=1, help="How much of the snow to remove.")] = 1,
    dehaze: options.Dehaze = 0,
    tile: Annotated[
        int | None, Option(min=MIN_TILE_PX, help="Largest side of a tile. Default: the model's own.")
    ] = None,
    full_size: options.FullSize = False,
    only_snowy: Annotated[bool, Option("--only-snowy", help="Copy videos without snow, byte for byte.")] = False,
    compare: Annotated[bool, Option("--compare", help="Write before and after, side by side.")] = False,
    start: Annotated[float | None, Option(parser=_seconds, metavar="TIME", help="Begin here: 90, or 1:30.")] = None,
    end: Annotated[float | None, Option(parser=_seconds, metavar="TIME", help="Stop here.")] = None,
    frames: options.FolderFrames = "auto",
    clean: options.Clean = None,
    keep: options.Keep = None,
    png: options.Png = False,
    workers: options.Workers = 1,
    ray: options.Ray = None,
    masks: Annotated[Path | None, Option(metavar="DIR", help="Write where the snow was, a PNG for each frame.")] = None,
    codec: options.Codec = None,
    preset: options.Preset = None,
    crf: options.Crf = None,
    size: Annotated[str | None, options.size_option("Live: scale the cleaned pictures to this.")] = None,
    fps: Annotated[float | None, Option(help="Live: send at most this many frames a second.")] = None,
    listen: Annotated[
        str | None, Option(metavar="[HOST:]PORT", help="Live: serve a page, /metrics and /healthz.")
    ] = None,
    report: Annotated[Path | None, options.json_option("--report", "Record what was done, and with what.")] = None,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
    _version: Annotated[bool, Option("--version", callback=_show_version, is_eager=True, help="Show it.")] = False,
) -> None:
    """Remove falling snow from the video, image, bag, folder or live stream IN, and write the result to OUT."""
    if report:
        check_target(report, Path(source), overwrite=True)
    batch, is_folder = Batch(frames, png, workers, ray), os.path.isdir(source)  # noqa: PTH112
    batch.check(is_folder)
    encoding, piece = Encoding(codec, preset, crf), Piece(start, end)
    if is_live(source) or is_url(target):
        from desnow.commands.live import run_live

        if piece != Piece() or masks or only_snowy:
            raise BadParameter("--start, --end, --masks and --only-snowy are for files")
        camera = {"input": source, "output": target, "strength": strength, "dehaze": dehaze, "size": size, "fps": fps}
        settings = {"model": model, "backend": backend, "tile": tile, "full_size": full_size}
        run_live(
            camera, settings, encoding, listen=listen, compare=compare, overwrite=overwrite, report=report, quiet=quiet
        )
        return
    if (size, fps, listen) != (None, None, None):
        raise BadParameter("--size, --fps and --listen are for live streams")
    if only_snowy and not is_folder:
        raise BadParameter("--only-snowy is for folders")
    if only_snowy and (piece != Piece() or masks or compare or dehaze):
        raise BadParameter(
            "--only-snowy copies whole files, so it takes no --start, --end, --masks, --compare or --dehaze"
        )
    removal = Removal(
        encoding,
        piece,
        compare,
        model,
        backend,
        strength,
        dehaze,
        tile,
        full_size,
        only_snowy,
        labels=Labels(tuple(clean or ()), tuple(keep or ())),
    )
    if is_folder:
        open_model(model or VIDEO_MODEL)  # a wrong name is one error, and not one for each file
        run_folder(Task(Path(source), Path(target), overwrite, masks), removal, batch, report, quiet)
        return
    with progress_bar("Removing snow", quiet=quiet) as on_progress:
        done = removal.report_on(source, target, overwrite, masks, on_progress)
    if report:
        write_json(report, done.as_dict())
    if not quiet:
        say(model_line(vars(done)))
        summarise(done, Path(target))
