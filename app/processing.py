"""File to file."""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from desnow._version import __version__
from desnow.engine import STILLS_MODEL, VIDEO_MODEL, Engine
from desnow.model.descriptor import BUNDLED_FOLDER
from desnow.model.errors import DesnowError
from desnow.pipeline.backends import BackendName
from desnow.pipeline.bags import bag_suffix
from desnow.pipeline.encoder import Encoding
from desnow.pipeline.files import is_pipe
from desnow.pipeline.images.reading import is_image
from desnow.pipeline.images.series import Filter
from desnow.pipeline.job import Job, OnProgress, Outcome
from desnow.pipeline.later import Later
from desnow.pipeline.live.address import is_url
from desnow.pipeline.lookout import is_free_of_snow
from desnow.pipeline.pictures import Picture
from desnow.pipeline.recording.source import Piece
from desnow.pipeline.recording.writer import Writing
from desnow.pipeline.snow import claim_masks_folder
from desnow.treatment import Task, Treatment


@dataclass(frozen=True, kw_only=True)
class Report(Outcome):
    """What a run did, and all that is needed to repeat it."""

    version: str
    input: str
    output: str
    model: str
    weights_sha256: str
    backend: str
    backend_reason: str
    device: str
    precision: str
    options: dict[str, Any]

    def as_dict(self) -> dict[str, Any]:
        """Plain values, ready for `json.dump`."""
        return asdict(self) | {"fps": self.fps}


def process(
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    *,
    model: str | Path | None = None,
    backend: BackendName = "auto",
    strength: float = 1,
    dehaze: float = 0,
    tile: int | None = None,
    full_size: bool = False,
    codec: str | None = None,
    preset: str | None = None,
    crf: float | None = None,
    compare: bool = False,
    start: float | None = None,
    end: float | None = None,
    masks: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    on_progress: OnProgress | None = None,
) -> Report:
    """Write the video, image or bag `source` to `target` without its snow. The keywords are the command's options.

    `on_progress(done, expected)` is called after each frame, on this thread; an exception from it cancels the run.
    Raises `DesnowError` if the job cannot be done, and then leaves no output. The same call carries on from there.
    """
    if is_url(os.fspath(source)) or is_url(os.fspath(target)):
        raise DesnowError("process takes files: for a live stream, run the desnow command or use Desnower")
    removal = Removal(
        Encoding(codec, preset, crf), Piece(start, end), compare, model, backend, strength, dehaze, tile, full_size
    )
    return removal.report_on(source, target, overwrite, Path(masks) if masks else None, on_progress)


@dataclass(frozen=True)
class Removal(Treatment):
    """It loads each model once, however many files it cleans."""

    verb: ClassVar[str] = "cleaned"
    needs_history: ClassVar[bool] = True

    model: str | Path | None = None
    backend: BackendName = "auto"
    strength: float = 1
    dehaze: float = 0
    tile: int | None = None
    full_size: bool = False
    only_snowy: bool = False
    _engines: dict[object, Engine] = field(default_factory=dict, init=False, compare=False, repr=False)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_engines": {}}

    def engine(self, is_moving: bool) -> Engine:
        if (model := self.model or (VIDEO_MODEL if is_moving else STILLS_MODEL)) not in self._engines:
            self._engines[model] = Engine(
                model=model,
                backend=self.backend,
                strength=self.strength,
                dehaze=self.dehaze,
                tile=self.tile,
                full_size=self.full_size,
            )
        return self._engines[model]

    def job(self, task: Task) -> Job:
        engine = self.engine(_is_moving(task.source))
        # A bundled model may be better in a later release, and is no reason to throw hours of work away.
        model = engine.model.folder.name if engine.model.folder.parent == BUNDLED_FOLDER else engine.weights_sha256
        return Job(
            task.source,
            task.target,
            lambda _: engine.new_stream(with_masks=bool(task.masks))._asdict(),
            Writing(self.encoding, self.compare, True, engine.weights_sha256, task.masks),
            f"Processed: falling snow removed by desnow {__version__}",
            self.piece,
            task.overwrite,
            engine.settings.model_dump(mode="json") | {"model": model, "full_size": self.full_size or None},
        )

    def leaves_alone(self, task: Task, on_progress: OnProgress) -> bool:
        # A copy must be what its name says, which a raw stream's is not.
        if not self.only_snowy or bag_suffix(task.source) or task.source.suffix != task.target.suffix:
            return False
        return is_free_of_snow(task.source, self.engine(True).new_stream, on_progress)

    def new_filter(self, is_moving: bool, name: str, with_masks: bool) -> Filter:
        stream = self.engine(is_moving).new_stream(with_masks=with_masks)

        def filtered(picture: Picture, starts_scene: bool) -> Later[Picture]:
            if starts_scene:
                stream.tile.reset()
            return stream.begin(picture)

        return filtered

    def notes_on_lone_frame(self, is_moving: bool) -> list[str]:
        engine = self.engine(is_moving)
        note = f"no snow was removed, as {engine.settings.model} needs earlier frames: try --model {STILLS_MODEL}"
        return [note] * bool(engine.model.descriptor.state)

    def facts(self, is_moving: bool) -> dict[str, Any]:
        engine = self.engine(is_moving)
        backend, piece = engine.choice.backend, {"start": self.piece.start_s, "end": self.piece.end_s}
        return {
            "version": __version__,
            "model": str(engine.settings.model),
            "weights_sha256": engine.weights_sha256,
            "backend": backend.name,
            "backend_reason": engine.choice.reason,
            "device": backend.device,
            "precision": backend.precision,
            "options": engine.settings.model_dump(mode="json")
            | asdict(self.encoding)
            | {"compare": self.compare}
            | piece,
        }

    def report_on(
        self,
        source: str | os.PathLike[str],
        target: str | os.PathLike[str],
        overwrite: bool,
        masks: Path | None,
        on_progress: OnProgress | None,
    ) -> Report:
        is_moving = _is_moving(Path(source))
        if masks:
            claim_masks_folder(masks)
            masks = masks if is_moving else masks / f"{Path(source).stem}.png"
        outcome = self.run(Task(Path(source), Path(target), overwrite, masks), on_progress)
        if outcome.frames == 1:
            outcome.notes.extend(self.notes_on_lone_frame(is_moving))
        return Report(**vars(outcome), input=os.fspath(source), output=os.fspath(target), **self.facts(is_moving))


def _is_moving(source: Path) -> bool:
    return is_pipe(source) or not is_image(source)
