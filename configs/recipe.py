"""The schema of a training recipe. The TOML files beside this one explain each key."""

from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

Share = Annotated[float, Field(ge=0, le=1)]
Cover = Annotated[float, Field(gt=0, le=0.5)]
Width = Annotated[int, Field(ge=1, le=1024)]
HeadsWidth = Annotated[Width, Field(multiple_of=16)]
Blocks = Annotated[int, Field(ge=0, le=64)]
Depth = Annotated[int, Field(ge=1, le=16)]
Crf = Annotated[int, Field(ge=0, le=51)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class FastRecipe(Table):
    """The defaults are the network of desnow 0.1 to 0.3, whose stored recipes lack the other keys."""

    architecture: Literal["fast"] = "fast"
    design: Literal[1, 2] = 1
    widths: tuple[Width, Width, Width] = (32, 32, 64)
    depths: tuple[Depth, Depth, Depth] = (1, 1, 1)
    waking_shares: tuple[Share, Share] = (0.1, 0.25)

    @model_validator(mode="after")
    def _check_shares_rise(self) -> Self:
        if self.waking_shares[0] >= self.waking_shares[1]:
            raise ValueError("waking_shares must give its lower end first")
        return self


class QualityRecipe(Table):
    architecture: Literal["quality"] = "quality"
    first: FastRecipe = FastRecipe()
    widths: tuple[Width, Width, Width] = (64, 96, 128)
    depths: tuple[Depth, Depth, Depth] = (1, 1, 1)


class SnowFormerRecipe(Table):
    """The defaults are the paper's network."""

    architecture: Literal["snowformer"] = "snowformer"
    widths: tuple[HeadsWidth, HeadsWidth, HeadsWidth, HeadsWidth, HeadsWidth] = (16, 32, 64, 128, 256)
    encoder_blocks: tuple[Blocks, Blocks, Blocks, Blocks] = (4, 6, 7, 8)
    latent_blocks: Blocks = 8
    decoder_blocks: tuple[Blocks, Blocks, Blocks, Blocks] = (4, 6, 7, 8)
    refinement_blocks: Annotated[tuple[Blocks, ...], Field(min_length=1, max_length=4)] = (6, 6, 6, 6)
    aggregation: bool = True
    local_interaction: bool = True
    context_interaction: bool = True
    refinement: bool = True


ARCHITECTURES: dict[str, type[Table]] = {"fast": FastRecipe, "quality": QualityRecipe, "snowformer": SnowFormerRecipe}


def _by_architecture(table: object) -> object:
    """Left to itself, pydantic would list each architecture's complaints, under keys that the user never wrote."""
    if not isinstance(table, dict):
        return table
    name = table.get("architecture", "fast")
    if str(name) not in ARCHITECTURES:
        raise ValueError(f"architecture must be one of {', '.join(ARCHITECTURES)}")
    return ARCHITECTURES[name].model_validate(table)


NetworkRecipe = Annotated[FastRecipe | QualityRecipe | SnowFormerRecipe, BeforeValidator(_by_architecture)]


class DataRecipe(Table):
    max_memory_gb: PositiveFloat = 12
    max_frames_per_video: PositiveInt = 300
    crop: Annotated[int, Field(ge=32, le=1024, multiple_of=16)] = 96
    frames: Annotated[int, Field(ge=4, le=256)] = 32
    snow_cover: tuple[Cover, Cover] = (0.001, 0.09)
    bold_share: Share = 0.5
    snow_free_share: Share = 0.14
    night_share: Share = 0.28
    movers_share: Share = 0.7
    winter_share: Share = 0
    backlit_share: Share = 0
    near_flakes_share: Share = 0
    blizzard_share: Share = 0
    smeared_share: Share = 0
    compressed_share: Share = 0.45
    crf: tuple[Crf, Crf] = (16, 36)
    pool: PositiveInt = 3000
    reuse: Annotated[float, Field(ge=1)] = 8
    mirror_share: Share = 0.5
    upside_down_share: Share = 0.15
    sideways_share: Share = 0.15
    recolour_share: Share = 0.3
    without_snow_share: Share = 0.1


class TrainingRecipe(Table):
    rounds: PositiveInt = 104
    batches_per_round: PositiveInt = 32
    batch: PositiveInt = 16
    frames_per_step: PositiveInt = 2
    optimiser: Literal["muon", "adam"] = "muon"
    schedule: Literal["anneal", "cyclic"] = "anneal"
    learning_rate: PositiveFloat = 0.002
    cycle_peak: Annotated[float, Field(ge=1)] = 1.2
    cycle_steps: PositiveInt = 4000
    weight_decay: NonNegativeFloat = 0.02
    gradient_limit: NonNegativeFloat = 1
    movers_weight: NonNegativeFloat = 2.0
    harm_weight: NonNegativeFloat = 0
    error_floor: PositiveFloat = 1e-8
    colour_weight: NonNegativeFloat = 0
    perceptual_weight: NonNegativeFloat = 0
    perceptual_network: str = "vgg19/model.safetensors"
    mixed_precision: bool = True
    compile: bool = False
    validation_clips: PositiveInt = 96
    validate_every: PositiveInt = 20


class Recipe(Table):
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    start_from: str | None = None
    largest_side_px: Literal[0] | Annotated[int, Field(ge=256)] = 0
    network: NetworkRecipe = FastRecipe()
    data: DataRecipe = DataRecipe()
    training: TrainingRecipe = TrainingRecipe()

    @property
    def is_for_video(self) -> bool:
        return not isinstance(self.network, SnowFormerRecipe)

    @model_validator(mode="after")
    def _check_keys_agree(self) -> Self:
        data = self.data
        for key, (low, high) in (("crf", data.crf), ("snow_cover", data.snow_cover)):
            if low > high:
                raise ValueError(f"data.{key} must give its lower end first")
        if not self.is_for_video and data.crop % 64:
            raise ValueError("data.crop must be a multiple of 64 for snowformer")
        if self.is_for_video and self.training.perceptual_weight:
            raise ValueError("training.perceptual_weight is for snowformer only")
        if isinstance(self.network, QualityRecipe) and not self.start_from:
            raise ValueError("quality is trained on top of a trained fast: give that as start_from")
        return self
