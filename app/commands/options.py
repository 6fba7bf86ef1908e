"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from desnow.configs.cameras import parse_size
from desnow.pipeline.backends import BackendName
from desnow.pipeline.files import check_size, check_target
from desnow.pipeline.images.series import Frames


def _json_path(path: Path | None) -> Path | None:
    if path is None:
        return None
    # An earlier report is replaced, so the suffix keeps a slip of the hand from replacing a video.
    if path.suffix.lower() != ".json":
        raise BadParameter("the name must end in .json")
    check_target(path, None, overwrite=True)
    return path


def json_option(name: str, text: str) -> object:
    return Option(name, metavar="FILE.json", callback=_json_path, help=text)


def size_option(text: str) -> object:
    return Option(metavar="WIDTHxHEIGHT", help=text)


def sides_of(size: str) -> tuple[int, int]:
    try:
        width, height = parse_size(size)
    except ValueError as error:
        raise BadParameter(str(error), param_hint="--size") from None
    check_size("--size", width, height)
    return width, height


Source = Annotated[Path, Argument(metavar="IN", readable=False, help="A video, image, bag or folder. It is only read.")]
Target = Annotated[Path, Argument(metavar="OUT", help=".mp4, .mkv, .y4m (lossless)...; or .jpg, .png, .tif, .webp.")]
Model = Annotated[
    str | None,
    Option(metavar="NAME|PATH", help="fast (for video), quality, snowformer (for images), a trained model or a .pth."),
]
Dehaze = Annotated[float, Option(min=0, max=1, help="How much of the veil of far snow to lift.")]
FullSize = Annotated[bool, Option("--full-size", help="Do not reduce large pictures for the model. Slower.")]
CleanFolder = Annotated[Path | None, Option(metavar="FOLDER", help="The clean side, to pair any two folders.")]
Backend = Annotated[BackendName, Option(case_sensitive=False, help="What runs the model.")]
Codec = Annotated[str | None, Option(metavar="NAME", help="An FFmpeg encoder. Default: H.264, by NVENC or libx264.")]
Preset = Annotated[str | None, Option(metavar="NAME", help="The encoder's preset. Default for libx264: veryfast.")]
Crf = Annotated[float | None, Option(min=0, max=63, help="Lower is better and larger. Default for libx264: 17.")]
FolderFrames = Annotated[Frames, Option("--frames", case_sensitive=False, help="What a folder's images are.")]
Clean = Annotated[
    list[str] | None, Option(metavar="GLOB", help="Paths or topics that are pictures, whatever they look like.")
]
Keep = Annotated[list[str] | None, Option(metavar="GLOB", help="Images or topics to leave as they are.")]
Png = Annotated[bool, Option("--png", help="Write a folder's JPEG images as PNG.")]
Workers = Annotated[int, Option(min=1, max=256, help="Spread a folder over this many processes, and over the GPUs.")]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="Hand a folder's files to a Ray cluster that shares them.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace OUT if it exists.")]
Quiet = Annotated[bool, Option("--quiet", help="Print errors only.")]
JsonFile = Annotated[Path | None, json_option("--json", "Also write the figures here.")]
