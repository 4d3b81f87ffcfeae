"""Recipes: every setting of a training run, typed and checked."""

from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from bfrffusion.data.degradation import CLEAN, PRESETS
from bfrffusion.models.compact import CompactSettings

Share = Annotated[float, Field(ge=0, le=1)]


class Recipe(BaseModel):
    """What every run has. Points in time are shares of `steps`, so a recipe scales as a whole."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, protected_namespaces=()
    )

    start_from: str | None = None
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    steps: PositiveInt
    batch_size: PositiveInt
    learning_rate: PositiveFloat
    warm_up_until: Share = 0
    decay_from: Share = 1
    clip_norm: PositiveFloat = 1
    ema: Annotated[float, Field(ge=0, lt=1)] = 0
    mix: dict[str, NonNegativeFloat]
    monochrome: Share = 0
    misaligned: Share = 0
    validation_faces: NonNegativeInt = 8
    validate_every: PositiveInt = 500
    checkpoint_every: PositiveInt = 100
    keep_checkpoints: PositiveInt = 2
    log_every: PositiveInt = 25
    workers: NonNegativeInt = 0
    mixed_precision: bool = True
    model_dtype: Literal["float32", "float16"] = "float32"

    @field_validator("mix")
    @classmethod
    def _check_mix(cls, mix: dict[str, float]) -> dict[str, float]:
        if unknown := mix.keys() - {CLEAN, *PRESETS}:
            raise ValueError(f"'{min(unknown)}' is none of {CLEAN}, {', '.join(PRESETS)}")
        if not any(mix.values()):
            raise ValueError("at least one kind of damage needs a weight above zero")
        return mix

    def learning_rate_share(self, step: int) -> float:
        """The share of the peak rate for the step that follows `step` finished ones."""
        rising = (step + 1) / max(1, self.warm_up_until * self.steps)
        falling = (self.steps - step) / max(1, (1 - self.decay_from) * self.steps)
        return min(1, rising, falling)


class CompactRecipe(Recipe):
    """The defaults take about two hours on two cores."""

    objective: Literal["compact"] = "compact"
    model: CompactSettings = CompactSettings()
    steps: PositiveInt = 6000
    batch_size: PositiveInt = 5
    learning_rate: PositiveFloat = 1e-3
    muon_learning_rate: PositiveFloat = 2e-4
    warm_up_until: Share = 0.005
    decay_from: Share = 0.5
    ema: Annotated[float, Field(ge=0, lt=1)] = 0.995
    mix: dict[str, NonNegativeFloat] = {
        "clean": 0.06,
        "mild": 0.15,
        "paper": 0.44,
        "severe": 0.07,
        "small": 0.06,
        "scan": 0.22,
    }
    monochrome: Share = 0.18
    misaligned: Share = 0.3
    model_dtype: Literal["float32", "float16"] = "float16"
    window: PositiveInt = 256
    patch: Annotated[int, Field(ge=32)] = 96
    perceptual_from: Share = 0.25
    pixel_weight: NonNegativeFloat = 0.02
    lpips_weight: NonNegativeFloat = 0.3
    adversarial_weight: NonNegativeFloat = 0.011
    vgg: str | None = None

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if not self.patch <= self.window <= self.model.side or self.window % self.model.stride:
            raise ValueError(
                f"window must be a multiple of {self.model.stride}, from patch ({self.patch})"
                f" to model.side ({self.model.side})"
            )
        return self
