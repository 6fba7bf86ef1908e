"""All that a job needs to go on from the start of a segment. This is stored: a new field needs a default."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel

from desnow.model.planes import Memory
from desnow.pipeline.clock import ClockState
from desnow.pipeline.encoder import Budget


class Anchor(BaseModel, frozen=True):
    """A key frame, from which decoding can begin."""

    packet: int
    pts: int
    frame: int


class Bookmark(BaseModel, frozen=True):
    """Where a video track's reader stands before a frame."""

    frame: int
    pts: int | None
    anchor: Anchor | None
    clock: ClockState
    damaged_packets: int
    damaged_frames: int


class Checkpoint(BaseModel, frozen=True):
    format_version: Literal[1] = 1
    bookmark: Bookmark
    journal_bytes: int
    frames_written: int
    clock: ClockState
    notes: list[str]
    remembered_by: str
    """The weights that made the stages' memories, which are of no use to any others."""


@dataclass
class Boundary:
    """Rides on the first frame of a segment. Each stage adds what it remembers before that frame."""

    bookmark: Bookmark
    budget: Budget | None
    memories: dict[str, Memory] = field(default_factory=dict)
