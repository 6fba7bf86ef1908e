"""A model on a back end, with the settings that every interface shares."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from desnow.model.descriptor import find_model
from desnow.model.errors import DesnowError, describe_invalid
from desnow.pipeline.backends import BackendName, load_backend
from desnow.pipeline.desnowing import Inferrer, Tiler

MIN_TILE_PX = 128


class Settings(BaseModel):
    model: str | Path
    backend: BackendName
    strength: Annotated[float, Field(ge=0, le=1)]
    tile: Annotated[int, Field(ge=MIN_TILE_PX)] | None


class Engine:
    def __init__(self, model: str | Path, backend: BackendName, strength: float = 1, tile: int | None = None) -> None:
        try:
            self.settings = Settings(model=model, backend=backend, strength=strength, tile=tile)
        except ValidationError as error:
            raise DesnowError(describe_invalid(error)) from None
        self.model = find_model(model)
        self.backend, self.backend_reason = load_backend(backend, self.model)

    def new_stream(self) -> tuple[Tiler, Inferrer]:
        """The two stages that hold one stream's history."""
        return Tiler(self.model.descriptor, self.settings.tile), Inferrer(self.backend, self.settings.strength)
