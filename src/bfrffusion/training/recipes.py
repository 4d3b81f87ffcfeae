"""Recipes: every setting of a training run, typed and checked."""

import math
from dataclasses import replace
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
from bfrffusion.models.background.network import BackgroundSettings
from bfrffusion.models.bfrffusion.settings import PaperSettings
from bfrffusion.models.compact.network import BUNDLED, CompactSettings
from bfrffusion.models.detector.network import DetectorSettings
from bfrffusion.models.generator.settings import GeneratorSettings
from bfrffusion.models.registry import STABLE_DIFFUSION
from bfrffusion.models.repair.network import RepairSettings

Share = Annotated[float, Field(ge=0, le=1)]
Decay = Annotated[float, Field(ge=0, lt=1)]


class Recipe(BaseModel):
    """What every run has. Points in time are shares of `steps`, so a recipe scales as a whole."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, protected_namespaces=()
    )

    start_from: str | None = None
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    steps: PositiveInt
    minutes: NonNegativeFloat = 0
    batch_size: PositiveInt
    micro_batch_size: NonNegativeInt = 0
    learning_rate: PositiveFloat
    warm_up_until: Share = 0
    decay_from: Share = 1
    decay: Literal["linear", "cosine"] = "linear"
    clip_norm: NonNegativeFloat = 1
    ema: Decay = 0
    validation_faces: NonNegativeInt = 8
    validate_every: PositiveInt = 500
    checkpoint_every: PositiveInt = 100
    keep_checkpoints: PositiveInt = 2
    log_every: PositiveInt = 25
    workers: NonNegativeInt | None = None
    mixed_precision: bool = True
    model_dtype: Literal["float32", "float16"] = "float32"

    def learning_rate_share(self, step: float) -> float:
        """The share of the peak rate for the step that follows `step` finished ones."""
        rising = (step + 1) / max(1, self.warm_up_until * self.steps)
        falling = (self.steps - step) / max(1, (1 - self.decay_from) * self.steps)
        if self.decay == "cosine" and falling < 1:
            falling = (1 - math.cos(math.pi * falling)) / 2
        return min(1, rising, falling)


class RestorerRecipe(Recipe):
    """How faces are damaged."""

    mix: dict[str, NonNegativeFloat] = {"paper": 1}
    monochrome: Share = 0
    misaligned: Share = 0
    cut_off: Share = 0
    lettered: Share = 0
    faded: Share = 0
    recoloured: Share = 0
    scratched: Share = 0
    copied: Share = 0
    balance_skin_tones: bool = False
    repeats: dict[str, PositiveInt] = {}

    @field_validator("mix", mode="before")
    @classmethod
    def _one_kind(cls, mix: object) -> object:
        return {mix: 1} if isinstance(mix, str) else mix

    @field_validator("mix")
    @classmethod
    def _check_mix(cls, mix: dict[str, float]) -> dict[str, float]:
        if unknown := mix.keys() - {CLEAN, *PRESETS}:
            raise ValueError(f"'{min(unknown)}' is none of {CLEAN}, {', '.join(PRESETS)}")
        if not any(mix.values()):
            raise ValueError("at least one kind of damage needs a weight above zero")
        return mix


class CompactRecipe(RestorerRecipe):
    """The defaults suit two cores, where they take a few hours at most."""

    objective: Literal["compact"] = "compact"
    model: CompactSettings = BUNDLED
    steps: PositiveInt = 6000
    batch_size: PositiveInt = 1
    learning_rate: PositiveFloat = 5e-4
    weight_decay: NonNegativeFloat = 0.1
    clip_norm: NonNegativeFloat = 1
    warm_up_until: Share = 0.005
    decay_from: Share = 0.5
    ema: Decay = 0.995
    mix: dict[str, NonNegativeFloat] = {
        "clean": 0.04,
        "mild": 0.08,
        "paper": 0.25,
        "severe": 0.11,
        "small": 0.06,
        "scan": 0.1,
        "grainy": 0.05,
        "shaken": 0.02,
        "reposted": 0.07,
        "tiny": 0.14,
        "video": 0.06,
        "halftone": 0.02,
    }
    monochrome: Share = 0.15
    misaligned: Share = 0.6
    cut_off: Share = 0.03
    lettered: Share = 0.03
    faded: Share = 0.06
    recoloured: Share = 0.6
    scratched: Share = 0.08
    copied: Share = 0.3
    balance_skin_tones: bool = True
    model_dtype: Literal["float32", "float16"] = "float16"
    finest_only: bool = False
    patch: Annotated[int, Field(ge=32)] = 128
    perceptual_from: Share = 0.25
    both_views_from: Share = 0.8
    pixel_weight: NonNegativeFloat = 1.6
    caution: NonNegativeFloat = 0
    lpips_weight: NonNegativeFloat = 0.5
    texture_weight: NonNegativeFloat = 0
    semantic_weight: NonNegativeFloat = 0
    eyes_and_mouth: NonNegativeFloat = 4
    adversarial_ratio: NonNegativeFloat = 1.5
    discriminator_rate: PositiveFloat = 1e-3
    compile: bool = False
    vgg: str | None = None
    siglip: str | None = None

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.patch > self.model.side:
            raise ValueError(f"patch must be at most model.side ({self.model.side})")
        return self


class DetectorRecipe(Recipe):
    """A batch counts photographs, each of which gives several scenes and close-ups."""

    objective: Literal["detector"] = "detector"
    model: DetectorSettings = DetectorSettings()
    steps: PositiveInt = 6000
    batch_size: PositiveInt = 24
    learning_rate: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 0.05
    clip_norm: NonNegativeFloat = 5
    warm_up_until: Share = 0.01
    decay_from: Share = 0.4
    ema: Decay = 0.995
    validation_faces: NonNegativeInt = 200
    validate_every: PositiveInt = 1000
    checkpoint_every: PositiveInt = 500
    log_every: PositiveInt = 100
    mixed_precision: bool = False
    model_dtype: Literal["float32", "float16"] = "float16"
    scenes: PositiveInt = 4
    close_ups: Annotated[int, Field(ge=2)] = 8
    damaged: Share = 0.3


class PhotoRecipe(Recipe):
    """For a small network that learns from crops of any photographs."""

    objective: str
    steps: PositiveInt = 20_000
    batch_size: PositiveInt = 8
    learning_rate: PositiveFloat = 2e-3
    weight_decay: NonNegativeFloat = 0.02
    warm_up_until: Share = 0.01
    decay_from: Share = 0.4
    ema: Decay = 0.995
    validation_faces: NonNegativeInt = 64
    validate_every: PositiveInt = 1000
    checkpoint_every: PositiveInt = 500
    log_every: PositiveInt = 100
    model_dtype: Literal["float32", "float16"] = "float16"


class RepairRecipe(PhotoRecipe):
    objective: Literal["repair"] = "repair"
    model: RepairSettings = RepairSettings()
    undamaged: Share = 0.25
    filled: Share = 0.125
    overlays: str = ""


class BackgroundRecipe(PhotoRecipe):
    objective: Literal["background"] = "background"
    model: BackgroundSettings = BackgroundSettings()
    perceptual_from: Share = 0.6
    judged: Annotated[float, Field(gt=0, le=1)] = 0.25
    lpips_weight: NonNegativeFloat = 0.08
    vgg: str | None = None


class DiffusionRecipe(Recipe):
    """The paper's optimiser (Section IV-A), and ways to save memory and time."""

    batch_size: PositiveInt = 64
    micro_batch_size: NonNegativeInt = 4
    learning_rate: PositiveFloat = 1e-4
    betas: tuple[Decay, Decay] = (0.9, 0.999)
    weight_decay: NonNegativeFloat = 0.01
    decay: Literal["linear", "cosine"] = "cosine"
    clip_norm: NonNegativeFloat = 0
    gradient_checkpointing: bool = False
    remember_latents: bool = False
    validate_every: PositiveInt = 2500
    checkpoint_every: PositiveInt = 1000
    log_every: PositiveInt = 50


class PaperRecipe(DiffusionRecipe, RestorerRecipe):
    """Section IV-A."""

    objective: Literal["paper"] = "paper"
    model: PaperSettings = PaperSettings()
    stable_diffusion: str = STABLE_DIFFUSION
    vae: str = ""
    random_unet: bool = False
    steps: PositiveInt = 250_000
    unfreeze: Literal["none", "encoder", "decoder", "all"] = "decoder"
    unfreeze_from: Share = 0.4
    decay_from: Share = 0.8

    @model_validator(mode="after")
    def _check_sources(self) -> Self:
        if self.model.prompt == "clip" and not (self.stable_diffusion or self.start_from):
            raise ValueError("the prompt 'clip' needs the text encoder of stable_diffusion")
        return self


class FineTuningRecipe(PaperRecipe):
    """The paper's second phase, briefly, within one 24 GB card."""

    steps: PositiveInt = 5000
    batch_size: PositiveInt = 16
    micro_batch_size: NonNegativeInt = 2
    learning_rate: PositiveFloat = 2e-5
    warm_up_until: Share = 0.02
    unfreeze_from: Share = 0
    gradient_checkpointing: bool = True
    validate_every: PositiveInt = 500
    checkpoint_every: PositiveInt = 250


class TinyPaperRecipe(PaperRecipe):
    """Both phases in seconds, on random weights: for trying a set-up."""

    model: PaperSettings = PaperSettings(
        side=64,
        width=32,
        head_size=16,
        prompt_tokens=7,
        prompt_width=48,
        ttpm_width=32,
        vae_width=32,
    )
    stable_diffusion: str = ""
    steps: PositiveInt = 60
    batch_size: PositiveInt = 4
    learning_rate: PositiveFloat = 1e-3
    validation_faces: NonNegativeInt = 2
    validate_every: PositiveInt = 60
    checkpoint_every: PositiveInt = 20
    log_every: PositiveInt = 10


class SmallPaperRecipe(TinyPaperRecipe):
    """The smallest that learns to restore: from scratch, at 64 px, with a real VAE."""

    model: PaperSettings = replace(TinyPaperRecipe().model, vae_width=PaperSettings.vae_width)
    vae: str = "stabilityai/sd-vae-ft-mse"
    steps: PositiveInt = 4000
    batch_size: PositiveInt = 16
    micro_batch_size: NonNegativeInt = 0
    warm_up_until: Share = 0.02
    decay_from: Share = 0.5
    clip_norm: NonNegativeFloat = 1
    unfreeze: Literal["none", "encoder", "decoder", "all"] = "all"
    unfreeze_from: Share = 0
    remember_latents: bool = True
    validation_faces: NonNegativeInt = 8
    validate_every: PositiveInt = 500
    checkpoint_every: PositiveInt = 250
    log_every: PositiveInt = 50


class GeneratorRecipe(DiffusionRecipe):
    """An unconditional model of 512 px maps. The paper does not describe its own."""

    objective: Literal["generator"] = "generator"
    model: GeneratorSettings = GeneratorSettings(
        space="classes",
        stride=4,
        widths=(64, 128, 256, 256, 512),
        attention=(False, False, False, True, True),
        prompt_tokens=1,
        prompt_width=8,
    )
    steps: PositiveInt = 100_000
    micro_batch_size: NonNegativeInt = 16
    warm_up_until: Share = 0.01
    decay_from: Share = 0.5
    clip_norm: NonNegativeFloat = 1
    ema: Decay = 0.999
    noise_bias: PositiveFloat = 1

    @model_validator(mode="after")
    def _check_model(self) -> Self:
        if self.model.controlled:
            raise ValueError("model.controlled is set by training with pfhq-controlnet")
        if (self.model.space == "latents") != isinstance(self, ControlNetRecipe):
            raise ValueError("model.space is latents for a ControlNet, and for nothing else")
        return self


class ControlNetRecipe(GeneratorRecipe):
    """Section III-B. `model` describes Stable Diffusion; a base of ours describes itself."""

    objective: Literal["controlnet"] = "controlnet"  # type: ignore[assignment]
    model: GeneratorSettings = GeneratorSettings()
    base: str = STABLE_DIFFUSION
    steps: PositiveInt = 150_000
    micro_batch_size: NonNegativeInt = 4
    warm_up_until: Share = 0
    decay_from: Share = 1
    ema: Decay = 0
