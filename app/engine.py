"""A model on a back end, with the settings that every interface shares."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from desnow.configs.recipe import Share
from desnow.export.converted import open_model
from desnow.model.errors import DesnowError, describe_invalid
from desnow.pipeline.backends import BackendName, choose_backend
from desnow.pipeline.backends.interface import Plan
from desnow.pipeline.desnowing import Stitcher, Stream, Tiler
from desnow.pipeline.inferring import inferrer_for
from desnow.pipeline.tiling import Overlaps

MIN_TILE_PX = 128
VIDEO_MODEL, STILLS_MODEL = "fast", "snowformer"


class Settings(BaseModel):
    model: str | Path
    backend: BackendName
    strength: Share = 1
    dehaze: Share = 0
    tile: Annotated[int, Field(ge=MIN_TILE_PX)] | None = None
    full_size: bool = False


def check_settings(settings: dict[str, object]) -> Settings:
    try:
        return Settings.model_validate(settings)
    except ValidationError as error:
        raise DesnowError(describe_invalid(error)) from None


class Engine:
    def __init__(self, *, full_precision: bool = False, **settings: object) -> None:
        self.settings = check_settings(settings)
        self.model = open_model(self.settings.model)
        if self.settings.full_size:
            self.model = replace(self.model, descriptor=self.model.descriptor.model_copy(update={"largest_side_px": 0}))
        self.model.check_weights()
        self.weights_sha256 = self.model.weights_sha256()
        self.choice = choose_backend(self.settings.backend, self.model, full_precision)

    def new_stream(
        self,
        overlaps: Overlaps = "blend",
        streams: int = 1,
        with_masks: bool = False,
        **own_settings: float,
    ) -> Stream:
        """The stages that hold one stream's history."""
        settings = self.settings.model_copy(update=own_settings)
        plan = Plan(settings.strength, settings.tile, overlaps, streams)
        inferrer = inferrer_for(self.model.descriptor)
        return Stream(
            Tiler(partial(self.choice.open_session, plan=plan)), inferrer, Stitcher(settings.dehaze, with_masks)
        )
