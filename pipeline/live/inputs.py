"""What can be read live, and how each kind is opened."""

import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import av
from av.container import InputContainer

from desnow.model.errors import DesnowError
from desnow.pipeline.demuxing import open_file
from desnow.pipeline.live.address import CAMERA_PREFIX, Address, is_live, is_url
from desnow.pipeline.live.http import open_http
from desnow.pipeline.live.rtsp import open_rtsp


@dataclass(frozen=True)
class LocalCamera:
    name: str

    def __str__(self) -> str:
        return f"camera {self.name}"

    def open(self) -> InputContainer:
        device, driver, options = {
            "win32": (f"video={self.name}", "dshow", {}),
            "darwin": (f"{self.name}:none", "avfoundation", {"framerate": "30"}),  # few have its default, 29.97
        }.get(sys.platform, (f"/dev/video{self.name}" if self.name.isdigit() else self.name, "v4l2", {}))
        return av.open(device, "r", driver, container_options=options | {"fpsprobesize": "0"})


Input = Address | LocalCamera | Path


def parse_input(text: str) -> Input:
    if is_url(text):
        return Address.parse(text)
    if text.lower().startswith(CAMERA_PREFIX):
        return LocalCamera(text[len(CAMERA_PREFIX) :])
    return LocalCamera(text) if is_live(text) else Path(text)


def open_input(source: Input, silence_s: float, resources: ExitStack) -> tuple[InputContainer, bool]:
    """Also tells whether it is a finished recording."""
    if isinstance(source, Path):
        return resources.enter_context(open_file(source)), True
    try:
        if isinstance(source, LocalCamera):
            return resources.enter_context(source.open()), False
        if source.is_rtsp:
            return resources.enter_context(open_rtsp(source, silence_s)), False
        container, has_length = open_http(source, silence_s, resources)
        return container, has_length and bool(container.duration)
    except av.FFmpegError as error:
        raise DesnowError(f"cannot read {source}: {error.strerror}") from None
