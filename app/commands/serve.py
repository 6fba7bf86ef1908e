from pathlib import Path
from typing import Annotated

from typer import Argument

from desnow.commands import options
from desnow.watching import read_yard, watch


def command(
    file: Annotated[Path, Argument(metavar="CAMERAS.toml", readable=False, help="The cameras and their settings.")],
    _quiet: options.Quiet = False,
) -> None:
    """Clean many cameras with one model, and show them on a page, until stopped."""
    yard, model, cameras = read_yard(file)
    watch(model, cameras, yard.listen, yard.token, restart=True)
