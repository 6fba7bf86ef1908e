from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

from desnow.commands import options
from desnow.commands.console import messages, say
from desnow.engine import VIDEO_MODEL
from desnow.export.converted import open_model
from desnow.model.errors import needs_extra
from desnow.pipeline.files import appearing_whole, check_target

Format = Literal["onnx", "tensorrt", "torch-tensorrt"]


def command(
    target: Annotated[Path, Argument(metavar="OUT", help="The file to write, such as fast.onnx or fast.engine.")],
    model: options.Model = None,
    file_format: Annotated[
        Format | None, Option("--format", case_sensitive=False, help="Default: onnx for .onnx, otherwise tensorrt.")
    ] = None,
    size: Annotated[str, options.size_option("The frames that it will take.")] = "1920x1080",
    turing: Annotated[bool, Option("--turing", help="Build for RTX 20 cards, in place of RTX 30 and later.")] = False,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
) -> None:
    """Write a model as a float16 ONNX graph or TensorRT engine, for Triton, DeepStream or your own program."""
    width, height = options.sides_of(size)
    file_format = file_format or ("onnx" if target.suffix.lower() == ".onnx" else "tensorrt")
    if turing and file_format != "tensorrt":
        raise BadParameter("it is for --format tensorrt", param_hint="--turing")
    opened = open_model(model or VIDEO_MODEL)
    for source in (Path(model or ""), *opened.folder.iterdir()):
        check_target(target, source, overwrite)
    with needs_extra("export" if file_format == "onnx" else file_format, "desnow export"):
        from desnow.exporting import export_model

    with appearing_whole(target, overwrite) as partial, messages.status("Exporting"):
        export = export_model(opened, file_format, width, height, turing)
        partial.write_bytes(export.data)
    if quiet:
        return
    say(f"Wrote {target}: {export.made_by}, float16, {width}×{height}, {len(export.data) / 1e6:.1f} MB")
    if export.checked_on:
        say(f"Checked on {export.checked_on}: within {export.largest_error_levels:.2f} levels of PyTorch in float32")
    else:
        say("Not checked against PyTorch: there is no GPU here that it runs on")
