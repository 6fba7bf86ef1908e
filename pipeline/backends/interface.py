"""What every back end offers."""

from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from desnow.model.planes import Memory
from desnow.pipeline.pictures import Picture
from desnow.pipeline.tiling import Overlaps

P = TypeVar("P", bound=Picture)


@dataclass(frozen=True)
class Plan:
    """How a stream is to be cleaned."""

    strength: float = 1
    tile_px: int | None = None
    overlaps: Overlaps = "blend"
    streams: int = 1
    """How many run at once, this one included."""


class Session(Protocol):
    """A model with the history of one stream of like pictures.

    Each step takes what the one before returned. Each may run on a thread of its own, but takes pictures in order.
    """

    def tile(self, picture: Picture) -> Any:
        """Make the picture ready for the model."""

    def infer(self, tiled: Any, starts_scene: bool) -> Any:
        """Run the model, or set it running. At the start of a scene it first forgets all earlier pictures.
        If the model looks ahead, the result is that of an earlier picture."""

    def snowfall(self) -> float:
        """The share of the last picture in which the model saw snow fall."""

    def stitch(self, picture: P, inferred: Any) -> P:
        """A new picture, without its snow."""

    def history(self) -> Memory:
        """Each of the model's states, with a row for each tile. Call it, and the next, between calls of `infer`."""

    def restore(self, history: Memory) -> None:
        """One that was made with other tiles is ignored."""


class Backend(Protocol):
    """A loaded model, which any number of sessions can share."""

    name: str
    device: str
    precision: str

    def open_session(self, like: Picture, plan: Plan) -> Session:
        """For pictures with the same `layout`."""
