"""Snow on demand."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from desnow._version import __version__
from desnow.model.planes import Planes
from desnow.model.simulator.shots import Shot, SnowMaker
from desnow.pipeline.images.series import Filter
from desnow.pipeline.job import Job
from desnow.pipeline.later import Later
from desnow.pipeline.pictures import Picture
from desnow.pipeline.recording.writer import Writing
from desnow.treatment import Task, Treatment


@dataclass(frozen=True)
class Simulation(Treatment):
    verb: ClassVar[str] = "snowed on"
    needs_history: ClassVar[bool] = False

    shot: Shot = field(default_factory=Shot)
    fps: float = 10
    """Of sequences and topics."""

    def job(self, task: Task) -> Job:
        return Job(
            task.source,
            task.target,
            lambda fps: {"simulate": self._snowfall(task.name, fps)},
            Writing(self.encoding),
            f"Processed: simulated snow added by desnow {__version__}",
            overwrite=task.overwrite,
        )

    def new_filter(self, is_moving: bool, name: str, with_masks: bool) -> Filter:
        snowfalls = (self._snowfall(f"{name} {is_moving} {scene}", self.fps) for scene in range(1 << 62))
        add_snow = next(snowfalls)

        def filtered(picture: Picture, starts_scene: bool) -> Later[Picture]:
            nonlocal add_snow
            add_snow = next(snowfalls) if starts_scene else add_snow
            return Later.of(add_snow(picture))

        return filtered

    def _snowfall(self, name: str, fps: float) -> Callable[[Picture], Picture]:
        """Each name gets flakes of its own, or all of a data set's cameras would see the same ones."""
        seed = self.shot.seed + (zlib.crc32(name.encode(errors="surrogateescape")) << 64)
        make_snow = SnowMaker(replace(self.shot, seed=seed), fps)

        def add_snow(picture: Picture) -> Picture:
            scene = picture.as_planes()
            return picture.corrected(Planes(*map(np.subtract, make_snow(scene), scene)))

        return add_snow
