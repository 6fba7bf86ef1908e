"""The schema of a training recipe. `fast.toml`, beside this file, explains each key."""

from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

Share = Annotated[float, Field(ge=0, le=1)]
Width = Annotated[int, Field(ge=1, le=1024)]
Crf = Annotated[int, Field(ge=0, le=51)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class NetworkRecipe(Table):
    architecture: Literal["fast"] = "fast"
    widths: tuple[Width, Width, Width] = (32, 32, 64)


class DataRecipe(Table):
    max_memory_gb: PositiveFloat = 12
    max_frames_per_video: PositiveInt = 300
    crop: Annotated[int, Field(ge=32, le=1024, multiple_of=16)] = 96
    frames: Annotated[int, Field(ge=4, le=256)] = 32
    snow_free_share: Share = 0.14
    night_share: Share = 0.28
    movers_share: Share = 0.7
    compressed_share: Share = 0.45
    crf: tuple[Crf, Crf] = (16, 36)
    pool: PositiveInt = 3000
    reuse: Annotated[float, Field(ge=1)] = 8


class TrainingRecipe(Table):
    rounds: PositiveInt = 104
    batches_per_round: PositiveInt = 32
    batch: PositiveInt = 16
    frames_per_step: PositiveInt = 2
    learning_rate: PositiveFloat = 0.002
    weight_decay: NonNegativeFloat = 0.02
    movers_weight: NonNegativeFloat = 2.0
    mixed_precision: bool = True
    validation_clips: PositiveInt = 96
    validate_every: PositiveInt = 20


class Recipe(Table):
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    network: NetworkRecipe = NetworkRecipe()
    data: DataRecipe = DataRecipe()
    training: TrainingRecipe = TrainingRecipe()

    @model_validator(mode="after")
    def _check_crf_order(self) -> Self:
        if self.data.crf[0] > self.data.crf[1]:
            raise ValueError("data.crf must give its lower end first")
        return self
