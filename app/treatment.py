"""What is done to pictures, whatever file they come in: snow is removed, or added."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from desnow.model.errors import DesnowError, needs_extra
from desnow.pipeline.bags import bag_suffix
from desnow.pipeline.encoder import Encoding
from desnow.pipeline.images.series import Filter
from desnow.pipeline.job import Job, OnProgress, Outcome, run_job
from desnow.pipeline.labels import Labels
from desnow.pipeline.recording.source import Piece


@dataclass(frozen=True)
class Task:
    source: Path
    target: Path
    overwrite: bool = False
    masks: Path | None = None
    """The folder for a video's or a bag's, or the file for an image's."""
    name: str = ""
    """Its place in the folder that was given, if one was."""


@dataclass(frozen=True)
class Treatment(ABC):
    """It can be sent to another process."""

    verb: ClassVar[str]
    needs_history: ClassVar[bool]
    """Whether a sequence's earlier frames inform it, as against being a part of it."""

    encoding: Encoding = field(default_factory=Encoding)
    piece: Piece = field(default_factory=Piece)
    compare: bool = False
    labels: Labels = field(default_factory=Labels, kw_only=True)

    @abstractmethod
    def job(self, task: Task) -> Job:
        """For a video or an image."""

    @abstractmethod
    def new_filter(self, is_moving: bool, name: str, with_masks: bool) -> Filter:
        """For the frames of a sequence or a topic, or else for stills."""

    def leaves_alone(self, task: Task, on_progress: OnProgress) -> bool:
        """Whether a folder's recording is to be copied as it is."""
        return False

    def notes_on_lone_frame(self, is_moving: bool) -> list[str]:
        return []

    def facts(self, is_moving: bool) -> dict[str, object]:
        """For a report, once a file has been done."""
        return {}

    def run(self, task: Task, on_progress: OnProgress | None) -> Outcome:
        if not bag_suffix(task.source):
            return run_job(self.job(task), on_progress)
        if not task.name and (self.encoding, self.piece, self.compare) != (Encoding(), Piece(), False):
            raise DesnowError("a bag keeps its format, size and length, so it takes no option for those")
        with needs_extra("ros", "reading a bag"):
            from desnow.pipeline.bags.job import run_bag

        def filter_for(topic: str) -> Filter:
            return self.new_filter(True, task.name + topic, bool(task.masks))

        return run_bag(task.source, task.target, filter_for, self.labels, task.overwrite, task.masks, on_progress)
