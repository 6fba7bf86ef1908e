"""`desnow IN OUT`, where either is live."""

from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from typer import BadParameter

from desnow._version import __version__
from desnow.commands.console import say, write_json
from desnow.configs.cameras import CameraConfig, Listen
from desnow.model.errors import DesnowError, describe_invalid
from desnow.pipeline.encoder import Encoding
from desnow.pipeline.files import check_target
from desnow.pipeline.live.address import Address, is_url
from desnow.pipeline.live.camera import Camera
from desnow.pipeline.live.inputs import parse_input
from desnow.pipeline.live.outputs import STDOUT, Output, Publisher, Recording
from desnow.pipeline.live.programme import Shaping
from desnow.pipeline.live.status import Status
from desnow.watching import SharedModel, watch


def run_live(
    camera_settings: dict[str, Any],
    model_settings: dict[str, Any],
    encoding: Encoding,
    *,
    listen: str | None,
    compare: bool,
    overwrite: bool,
    report: Path | None,
    quiet: bool,
) -> None:
    try:
        config = CameraConfig.model_validate(camera_settings)
        place = TypeAdapter(Listen).validate_python(listen) if listen else None
    except ValidationError as error:
        raise BadParameter(describe_invalid(error)) from None
    source, target, status = parse_input(config.input), str(config.output), Status("camera")
    output: Output
    if is_url(target):
        if (address := Address.parse(target)) == source:
            raise DesnowError("the output is the input itself: choose another path")
        output = Publisher(address, status, alone=True)
    else:
        output = Recording(None if target == STDOUT else Path(target), overwrite, status)
        if target != STDOUT:
            check_target(Path(target), None, overwrite)
    shaping, model = Shaping(encoding, config.size, config.fps, compare), SharedModel(**model_settings)
    shaping.check()
    camera = Camera(status, source, output, partial(model.new_stream, config), shaping, alone=True)
    try:
        watch(model, [camera], place, None, restart=False)
    finally:
        if report:
            write_json(report, {"version": __version__} | status.as_dict())
        if status.sent and not quiet:
            say(f"Sent {status.sent} frames: {status.passed_through} passed through, {status.dropped} dropped")
