"""The schema of `desnow serve`'s file. `examples/cameras.toml` explains each key."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from desnow.configs.recipe import Share, Table

MAX_CAMERAS = 256
MAX_SIDE_PX = 8192


def parse_size(text: object) -> tuple[int, int]:
    if not isinstance(text, str) or not (sides := re.fullmatch(r"\s*([1-9]\d{0,8})\s*[xX×]\s*([1-9]\d{0,8})\s*", text)):
        raise ValueError("give width and height, such as 1920x1080")
    return int(sides[1]), int(sides[2])


def parse_listen(text: object) -> tuple[str, int]:
    parts = re.fullmatch(r"(?:\[?([\w.:-]+?)\]?:)?(\d{1,5})", str(text).strip())
    if not parts or not 0 < int(parts[2]) < 2**16:
        raise ValueError("give a port, or a host and a port, such as 127.0.0.1:8780")
    return (parts[1] or "127.0.0.1").lower(), int(parts[2])


def _check_name(name: str) -> str:
    if not name.strip() or not name.isprintable():
        raise ValueError("a camera's name is one line of text")
    return name


Side = Annotated[int, Field(ge=16, le=MAX_SIDE_PX)]
Size = Annotated[tuple[Side, Side], BeforeValidator(parse_size)]
Listen = Annotated[tuple[str, int], BeforeValidator(parse_listen)]
Lower = Annotated[str, AfterValidator(str.lower)]


class CameraConfig(Table):
    input: str = Field(repr=False)
    output: str | None = Field(None, repr=False)
    strength: Share = 1
    dehaze: Share = 0
    size: Size | None = None
    fps: Annotated[float, Field(ge=0.01, le=240)] | None = None


class YardConfig(Table):
    listen: Listen = ("127.0.0.1", 8780)
    token: str | None = Field(None, repr=False)
    model: str | None = None
    backend: Lower = "auto"
    codec: Lower | None = None
    preset: Lower | None = None
    crf: Annotated[float, Field(ge=0, le=63)] | None = None
    cameras: dict[Annotated[str, Field(max_length=100), AfterValidator(_check_name)], CameraConfig]

    @field_validator("cameras", mode="before")
    @classmethod
    def _check_shape(cls, cameras: object) -> object:
        if not isinstance(cameras, dict) or not all(isinstance(camera, dict) for camera in cameras.values()):
            raise ValueError('write each camera as [cameras.NAME], with input = "..." below it')
        return cameras

    @model_validator(mode="after")
    def _check_count(self) -> Self:
        if not 0 < len(self.cameras) <= MAX_CAMERAS:
            raise ValueError(f"cameras: give from 1 to {MAX_CAMERAS} tables like [cameras.NAME]")
        return self
