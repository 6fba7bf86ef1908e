"""File to file."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from desnow._version import __version__
from desnow.engine import STILLS_MODEL, VIDEO_MODEL, Engine
from desnow.model.errors import DesnowError
from desnow.pipeline.backends import BackendName
from desnow.pipeline.encoder import Encoding
from desnow.pipeline.images.reading import is_image
from desnow.pipeline.job import OnProgress, Outcome, Steps, run_job
from desnow.pipeline.live.address import is_url


@dataclass(frozen=True)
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
    overwrite: bool = False,
    on_progress: OnProgress | None = None,
) -> Report:
    """Write the video or image `source` to `target` without its falling snow. The keywords are the command's options.

    `on_progress(done, expected)` is called after each frame, on this thread; an exception from it cancels the run.
    Raises `DesnowError` if the job cannot be done, and then leaves no output.
    """
    if is_url(os.fspath(source)) or is_url(os.fspath(target)):
        raise DesnowError("process takes files: for a live stream, run the desnow command or use Desnower")
    if model is None:
        model = STILLS_MODEL if is_image(Path(source)) else VIDEO_MODEL
    engine = Engine(model=model, backend=backend, strength=strength, dehaze=dehaze, tile=tile)
    encoding = Encoding(codec, preset, crf)

    def steps(_: float) -> Steps:
        return engine.new_stream()._asdict()

    outcome = run_job(
        Path(source), Path(target), steps, encoding, compare=compare, overwrite=overwrite, on_progress=on_progress
    )
    if outcome.frames == 1 and engine.model.descriptor.state:
        outcome.notes.append(f"no snow was removed, as {model} needs earlier frames: try --model {STILLS_MODEL}")
    return Report(
        **asdict(outcome),
        version=__version__,
        input=os.fspath(source),
        output=os.fspath(target),
        model=str(model),
        weights_sha256=engine.model.weights_sha256(),
        backend=engine.choice.backend.name,
        backend_reason=engine.choice.reason,
        device=engine.choice.backend.device,
        precision=engine.choice.backend.precision,
        options=engine.settings.model_dump(mode="json") | asdict(encoding) | {"compare": compare},
    )
