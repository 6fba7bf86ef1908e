import tempfile
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

from rich.table import Column, Table
from typer import Argument, Option

from desnow.commands import options
from desnow.commands.console import messages, results, write_json
from desnow.pipeline.baselines import Stopwatch, filter_fps, write_snowy_clip
from desnow.pipeline.encoder import Encoding
from desnow.processing import process


class _WarmedUpError(Exception):
    pass


def _stop(*_: object) -> None:
    raise _WarmedUpError


def command(
    video: Annotated[Path | None, Argument(help="Default: simulated snow.")] = None,
    frames: Annotated[int, Option(min=10, max=100_000, help="The simulated clip's length.")] = 240,
    size: Annotated[str, options.size_option("The simulated clip's size.")] = "1920x1080",
    model: options.Model = None,
    backend: options.Backend = "auto",
    dehaze: options.Dehaze = 0,
    codec: options.Codec = None,
    preset: options.Preset = None,
    crf: options.Crf = None,
    json_file: options.JsonFile = None,
) -> None:
    """Time desnow from file to file, beside a plain transcode and FFmpeg's tmedian filter with the same codecs."""
    encoding = Encoding(codec, preset, crf)
    with tempfile.TemporaryDirectory() as name, messages.status("Simulating snow") as status:
        folder = Path(name)
        if video is None:
            write_snowy_clip(video := folder / "snowy.mp4", *options.sides_of(size), frames)
        run = partial(
            process, video, folder / "out.mkv", model=model, backend=backend, dehaze=dehaze, **asdict(encoding)
        )
        status.update("Warming up")  # a GPU's engine is built on first use, and that is no part of its speed
        with suppress(_WarmedUpError):
            run(on_progress=_stop)
        status.update("Timing desnow")
        report = run(on_progress=(stopwatch := Stopwatch()).count)
        fps = {"desnow": stopwatch.fps() or report.fps}
        for label, *ffmpeg_filter in (("plain transcode", "null"), ("tmedian", "tmedian", "radius=2")):
            status.update(f"Timing {label}")
            fps[label] = filter_fps(video, folder / "out.mkv", encoding, *ffmpeg_filter)

    busy_s = sum(report.stage_seconds.values())
    speeds = Table("", Column("fps", justify="right"), Column("× tmedian", justify="right"), box=None)
    for label, rate in fps.items():
        speeds.add_row(label, f"{rate:.1f}", f"{rate / fps['tmedian']:.2f}" if fps["tmedian"] else "")
    stages = Table("stage", Column("ms a frame", justify="right"), Column("share", justify="right"), box=None)
    for stage, seconds in report.stage_seconds.items():
        stages.add_row(stage, f"{1000 * seconds / report.frames:.1f}", f"{seconds / busy_s:.0%}")

    path = f"{report.decoder} decoding, {report.backend} ({report.device}, {report.precision}), {report.codec}"
    results.print(f"{report.frames} frames of {report.width}×{report.height}: {path}", "", speeds, "", stages)
    if json_file:
        write_json(json_file, {"fps": fps, "desnow": report.as_dict()})
