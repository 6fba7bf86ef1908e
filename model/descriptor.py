"""A model is a folder: a descriptor, weights, and a graph that points into them. Reading it needs no PyTorch."""

import hashlib
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, NonNegativeInt, PositiveInt, ValidationError

from desnow.configs.recipe import NetworkRecipe, Share
from desnow.model.errors import DesnowError, describe_invalid
from desnow.model.planes import PixelFormat, Planes, Rgb

BUNDLED_FOLDER = Path(__file__).with_name("bundled")
DESCRIPTOR_FILE, WEIGHTS_FILE, GRAPH_FILE = "model.json", "weights.safetensors", "graph.onnx"
USUAL_SHARE = 0.75  # of the largest side


class StateShape(BaseModel, frozen=True):
    channels: PositiveInt
    stride_px: PositiveInt | None
    """How many pixels of the tile one element spans; None if it spans the whole tile."""


class Descriptor(BaseModel, frozen=True):
    """What the pipeline must know to run a model."""

    format_version: Literal[1] = 1
    network: NetworkRecipe
    pixel_format: PixelFormat = "yuv420"
    size_multiple: PositiveInt
    """Tiles are padded to a multiple of this, in both directions."""
    tile_px: PositiveInt | None = None
    """The side of tile that the model works best on, if it looks at a tile as a whole. None: the larger the better."""
    largest_side_px: NonNegativeInt = 0
    """A picture with a longer side is reduced by a whole factor, and its correction enlarged. 0: never."""
    overlap_px: NonNegativeInt
    """Neighbouring tiles share at least this much."""
    bytes_per_pixel: PositiveInt
    """Working memory that the model needs, at most, for each pixel of a tile."""
    state: dict[str, StateShape]
    """The graph's inputs that carry history. Each starts as zeros, and is then fed from the output `next_NAME`."""
    look_ahead: NonNegativeInt = 0
    """A correction is for the frame that was given this many calls before."""
    needs_float32: bool = False
    """On a CPU, if the graph works with pixels' coordinates: OpenVINO would round even those."""
    waking_share: Share = 0
    """Up to this `state_snowfall`, the correction is zero, so frames can be skipped. 0: none can."""

    @property
    def planes(self) -> tuple[str, ...]:
        """The graph's first inputs. Each has an output `NAME_correction`."""
        return Rgb._fields if self.pixel_format == "rgb" else Planes._fields

    def reduction(self, height: int, width: int) -> int:
        """The factor by which a picture is reduced for the model. Video of any large size comes to about one size, so
        that its flakes do too."""
        excess = max(height, width) / self.largest_side_px if self.largest_side_px else 1
        if excess <= 2 or self.pixel_format == "rgb":
            return math.ceil(excess)
        as_widescreen_px = max(height, width, min(height, width) * 16 / 9)
        return round(as_widescreen_px / (USUAL_SHARE * self.largest_side_px))

    def seen_size(self, height: int, width: int) -> tuple[int, int]:
        """A picture's size as the model sees it: reduced, and even if it has chroma."""
        unit = 1 if self.pixel_format == "rgb" else 2
        step = unit * self.reduction(height, width)
        return math.ceil(height / step) * unit, math.ceil(width / step) * unit

    def output_names(self, plane_suffix: str = "correction") -> list[str]:
        return [f"{name}_{plane_suffix}" for name in self.planes] + [f"next_{name}" for name in self.state]

    def input_shapes(self, height: int, width: int, tiles: int = 1) -> dict[str, list[int]]:
        """The shape of each of the graph's inputs."""
        planes = {"luma": [1, height, width], "chroma": [2, height // 2, width // 2], "rgb": [3, height, width]}
        shapes = {name: [tiles, *planes[name]] for name in self.planes} | {"strength": [tiles, 1, 1, 1]}
        for name, shape in self.state.items():
            size = (height // shape.stride_px, width // shape.stride_px) if shape.stride_px else (1, 1)
            shapes[name] = [tiles, shape.channels, *size]
        return shapes


@dataclass(frozen=True)
class Model:
    folder: Path
    descriptor: Descriptor

    @property
    def weights_path(self) -> Path:
        return self.folder / WEIGHTS_FILE

    @property
    def graph_path(self) -> Path:
        return self.folder / GRAPH_FILE

    def weights_sha256(self) -> str:
        return hashlib.sha256(self.weights_path.read_bytes()).hexdigest()

    def check_weights(self) -> None:
        """One NaN among them would turn every frame black."""
        stored = self.weights_path.read_bytes()
        values = stored[8 + int.from_bytes(stored[:8], "little") :]  # after the length of the header, and the header
        if not np.isfinite(np.frombuffer(values, "<f4", len(values) // 4)).all():
            raise DesnowError(f"{self.weights_path} is damaged: some of its weights are not numbers")


def find_model(name_or_folder: str | Path) -> Model:
    """A bundled model by name, or any other by its folder."""
    bundled = {folder.name: folder for folder in BUNDLED_FOLDER.iterdir()}
    folder = bundled.get(name_or_folder.lower()) if isinstance(name_or_folder, str) else None
    folder = folder or Path(name_or_folder)
    if not folder.is_dir():
        raise DesnowError(
            f"no model {name_or_folder}: give {', '.join(sorted(bundled))}, a model's folder or a .pth file"
        )
    if (folder / "model" / DESCRIPTOR_FILE).is_file():  # a training run's folder
        folder /= "model"
    for name in (DESCRIPTOR_FILE, WEIGHTS_FILE, GRAPH_FILE):
        if not (folder / name).is_file():
            raise DesnowError(f"{folder} is not a model's folder: it has no {name}")
    try:
        return Model(
            folder, Descriptor.model_validate_json((folder / DESCRIPTOR_FILE).read_text("utf-8-sig", "replace"))
        )
    except ValidationError as error:
        raise DesnowError(f"{folder / DESCRIPTOR_FILE}: {describe_invalid(error)}") from error
