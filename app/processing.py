"""File to file."""

import math
import os
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

from desnow._version import __version__
from desnow.engine import STILLS_MODEL, VIDEO_MODEL, Engine
from desnow.model.descriptor import BUNDLED_FOLDER
from desnow.model.errors import DesnowError
from desnow.pipeline.backends import BackendName
from desnow.pipeline.encoder import Encoding
from desnow.pipeline.files import is_pipe
from desnow.pipeline.images.reading import is_image
from desnow.pipeline.job import Job, OnProgress, Outcome, run_job
from desnow.pipeline.live.address import is_url
from desnow.pipeline.recording.source import Piece
from desnow.pipeline.recording.writer import Writing

LONGEST_S = 1e9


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
    codec: str | None = None,
    preset: str | None = None,
    crf: float | None = None,
    compare: bool = False,
    start: float | None = None,
    end: float | None = None,
    overwrite: bool = False,
    on_progress: OnProgress | None = None,
) -> Report:
    """Write the video or image `source` to `target` without its falling snow. The keywords are the command's options.

    `on_progress(done, expected)` is called after each frame, on this thread; an exception from it cancels the run.
    Raises `DesnowError` if the job cannot be done, and then leaves no output. The same call carries on from there.
    """
    if is_url(os.fspath(source)) or is_url(os.fspath(target)):
        raise DesnowError("process takes files: for a live stream, run the desnow command or use Desnower")
    processor = Processor(
        model,
        Encoding(codec, preset, crf),
        Piece(start, end),
        compare,
        backend=backend,
        strength=strength,
        dehaze=dehaze,
        tile=tile,
    )
    return processor(source, target, overwrite, on_progress)


class Processor:
    """Cleans any number of files with the same options, and loads each model once."""

    def __init__(
        self, model: str | Path | None, encoding: Encoding, piece: Piece, compare: bool, **settings: Any
    ) -> None:
        if not 0 <= (piece.start_s or 0) < min(math.inf if piece.end_s is None else piece.end_s, LONGEST_S):
            raise DesnowError("start must be from 0, and before end")
        self._model, self._encoding, self._compare = model, encoding, compare
        self._piece = Piece(piece.start_s or None, piece.end_s if (piece.end_s or 0) < LONGEST_S else None)
        self.engine_for = cache(lambda model: Engine(model=model, **settings))

    def __call__(
        self,
        source: str | os.PathLike[str],
        target: str | os.PathLike[str],
        overwrite: bool,
        on_progress: OnProgress | None,
        *,
        among_videos: bool = False,
    ) -> Report:
        """`among_videos`: options that are for video are no mistake if this is an image."""
        is_still = not is_pipe(Path(source)) and is_image(Path(source))
        model = self._model or (STILLS_MODEL if is_still else VIDEO_MODEL)
        encoding, piece = (Encoding(), Piece()) if is_still and among_videos else (self._encoding, self._piece)
        engine = self.engine_for(model)
        weights, settings = engine.model.weights_sha256(), engine.settings.model_dump(mode="json")
        # A bundled model may be better in a later release, and is no reason to throw hours of work away.
        is_bundled = engine.model.folder.parent == BUNDLED_FOLDER
        job = Job(
            Path(source),
            Path(target),
            lambda _: engine.new_stream()._asdict(),
            Writing(encoding, self._compare, keep_size=True, weights=weights),
            f"Processed: falling snow removed by desnow {__version__}",
            piece,
            overwrite,
            settings | {"model": engine.model.folder.name if is_bundled else weights},
        )
        outcome, backend = run_job(job, on_progress), engine.choice.backend
        if outcome.frames == 1 and engine.model.descriptor.state:
            outcome.notes.append(f"no snow was removed, as {model} needs earlier frames: try --model {STILLS_MODEL}")
        return Report(
            **asdict(outcome),
            version=__version__,
            input=os.fspath(source),
            output=os.fspath(target),
            model=str(model),
            weights_sha256=weights,
            backend=backend.name,
            backend_reason=engine.choice.reason,
            device=backend.device,
            precision=backend.precision,
            options=settings
            | asdict(encoding)
            | {"compare": self._compare, "start": piece.start_s, "end": piece.end_s},
        )
