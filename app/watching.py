"""Runs cameras on one model until the process is stopped."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from threading import Lock
from typing import Any

import cv2
from pydantic import ValidationError

from desnow.configs.cameras import CameraConfig, YardConfig
from desnow.engine import VIDEO_MODEL, Engine, check_settings
from desnow.model.descriptor import BUNDLED_FOLDER, find_model
from desnow.model.errors import DesnowError, describe_invalid, first_line
from desnow.pipeline.desnowing import Stream
from desnow.pipeline.encoder import Encoding
from desnow.pipeline.live.address import Address, is_url, with_variables
from desnow.pipeline.live.camera import Camera
from desnow.pipeline.live.cleaning import FAILURE
from desnow.pipeline.live.inputs import parse_input
from desnow.pipeline.live.outputs import Publisher
from desnow.pipeline.live.programme import Shaping
from desnow.pipeline.live.status import Status
from desnow.pipeline.threads import in_background
from desnow.settings_files import read_toml

STOP_WITHIN_S = 1.2
RESTART_AFTER_S = 2

log = logging.getLogger(__name__)


class SharedModel:
    """Only a name that is wrong fails at once. A model that fails to load is tried again for each new stream."""

    def __init__(self, **settings: Any) -> None:
        settings["model"] = settings["model"] or VIDEO_MODEL
        check_settings(settings)
        if not Path(settings["model"]).exists():
            find_model(settings["model"])
        self._load, self._lock = cache(partial(self._loaded, settings)), Lock()

    def new_stream(self, camera: CameraConfig, cameras: int = 1) -> Stream:
        return self._engine().new_stream(streams=cameras, strength=camera.strength, dehaze=camera.dehaze)

    def preload(self, statuses: list[Status]) -> None:
        """Importing a runtime holds the GIL, which matters least while cameras are still connecting."""

        def load() -> None:
            try:
                self._engine()
            except DesnowError as error:
                for status in statuses:
                    status.report("model", "failed", FAILURE.format(error))

        in_background(load)

    def _engine(self) -> Engine:
        with self._lock:
            return self._load()

    @staticmethod
    def _loaded(settings: dict[str, Any]) -> Engine:
        engine = Engine(**settings)
        backend, reason = engine.choice.backend, engine.choice.reason
        log.info(
            "Model %s on %s (%s, %s): %s", settings["model"], backend.name, backend.device, backend.precision, reason
        )
        return engine


def read_yard(path: Path) -> tuple[YardConfig, SharedModel, list[Camera]]:
    with _named(path):
        try:
            yard = YardConfig.model_validate(read_toml(path))
        except ValidationError as error:
            raise DesnowError(describe_invalid(error)) from None
        with _named("token"):
            yard = yard.model_copy(update={"token": yard.token and with_variables(yard.token)})
        is_bundled = not yard.model or yard.model.lower() in (folder.name for folder in BUNDLED_FOLDER.iterdir())
        model = SharedModel(model=yard.model if is_bundled else path.parent / str(yard.model), backend=yard.backend)
        encoding = Encoding(yard.codec, yard.preset, yard.crf)
        with _named("codec, preset or crf"):
            Shaping(encoding).check()
        inputs, outputs = _addresses(yard)
        cameras, threads = [], max(cv2.getNumberOfCPUs() // len(inputs), 1)
        cv2.setNumThreads(threads)
        for name, config in yard.cameras.items():
            status, shaping = Status(name), Shaping(encoding, config.size, config.fps, threads=threads)
            with _named(f"cameras.{name}.output"):
                output = Publisher(outputs[name], status, alone=False) if name in outputs else None
            cameras.append(
                Camera(
                    status, inputs[name], output, partial(model.new_stream, config, len(inputs)), shaping, alone=False
                )
            )
    return yard, model, cameras


def _addresses(yard: YardConfig) -> tuple[dict[str, Any], dict[str, Address]]:
    inputs, outputs = {}, dict[str, Address]()
    for name, camera in yard.cameras.items():
        with _named(f"cameras.{name}.input"):
            inputs[name] = parse_input(camera.input)
            if isinstance(inputs[name], Path):
                raise DesnowError("give an rtsp:// or http:// address, or a local camera such as camera:0")
        with _named(f"cameras.{name}.output"):
            if camera.output is not None:
                if not is_url(camera.output):
                    raise DesnowError("give an rtsp:// address")
                if (address := Address.parse(camera.output)) in outputs.values():
                    raise DesnowError("another camera publishes there")
                outputs[name] = address
    for name, address in outputs.items():
        if address in inputs.values():
            raise DesnowError(f"cameras.{name}.output: it is also an input, which it would replace")
    return inputs, outputs


@contextmanager
def _named(key: object) -> Iterator[None]:
    try:
        yield
    except DesnowError as error:
        raise DesnowError(str(error) if str(error).startswith(str(key)) else f"{key}: {error}") from None


def watch(
    model: SharedModel, cameras: list[Camera], listen: tuple[str, int] | None, token: str | None, *, restart: bool
) -> None:
    """Returns when a camera ends, which with `restart` none does. On an interrupt, outputs get a moment to close."""
    with ExitStack() as running:
        if listen:
            from desnow.web.server import serve

            serve(cameras, *listen, (token or os.environ.get("DESNOW_TOKEN", "")).strip())
        model.preload([camera.status for camera in cameras])
        runs: list[Callable[[], None]] = [partial(_for_ever, each) if restart else each.run for each in cameras]
        futures = [in_background(run) for run in runs]
        running.callback(wait, futures, STOP_WITHIN_S)
        for camera in cameras:
            running.callback(camera.stop)
        while not (ended := wait(futures, 0.5, FIRST_COMPLETED).done):  # Windows sees Ctrl-C only between waits
            pass
        ended.pop().result()


def _for_ever(camera: Camera) -> None:
    while True:
        try:
            return camera.run()
        except Exception as error:  # one camera's trouble is not the others'
            camera.status.report("input", "failed", f"{first_line(error)}; starting again")
            time.sleep(RESTART_AFTER_S)
