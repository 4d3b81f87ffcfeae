"""The objective of a generator: unconditional, or a ControlNet on a frozen base."""

from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from diffusers.models.resnet import ResnetBlock2D
from diffusers.models.transformers.transformer_2d import Transformer2DModel
from torch import Tensor, nn

from bfrffusion.data.split import Example
from bfrffusion.data.stream import Batch, Stream
from bfrffusion.data.subjects import Faces, MappedFaces, Maps
from bfrffusion.errors import UsageError
from bfrffusion.models.base import StoredModel
from bfrffusion.models.bfrffusion.autoencoder import Autoencoder, vae_config
from bfrffusion.models.bfrffusion.sampling import make_scheduler
from bfrffusion.models.bfrffusion.stable_diffusion import load_parts
from bfrffusion.models.generator.model import Generator
from bfrffusion.models.loading import load_model_of
from bfrffusion.training.diffusion import Latents, adamw, add_noise, recompute_activations
from bfrffusion.training.objective import Objective, Prediction
from bfrffusion.training.recipes import ControlNetRecipe, GeneratorRecipe

_MOST_WEIGHT = 5  # of a nearly clean sample's error, against 1 for pure noise


def _base_model(recipe: ControlNetRecipe) -> Generator:
    settings = recipe.model
    if ".safetensors" in recipe.base or Path(recipe.base, "model.safetensors").is_file():
        base = load_model_of(Generator, recipe.base).float()
        if base.settings.controlled or base.settings.space == "classes":
            raise UsageError(f"{recipe.base} is not an unconditional model of faces.")
        return base
    unet, vae = settings.unet_config(Autoencoder.channels), vae_config(settings.vae_width)
    parts = load_parts(recipe.base, unet, vae, settings.prompt_tokens)
    base = Generator(settings, parts.unet, parts.vae)
    assert parts.empty_prompt is not None
    base.prompt.copy_(parts.empty_prompt)
    return base


def _starting_model(recipe: GeneratorRecipe) -> Generator:
    controlled = isinstance(recipe, ControlNetRecipe)
    if recipe.start_from:
        model = load_model_of(Generator, recipe.start_from).float()
        fits = model.settings.controlled if controlled else model.settings == recipe.model
        if not fits:
            raise UsageError(f"{recipe.start_from} holds another network: {model.settings}.")
    elif isinstance(recipe, ControlNetRecipe):
        model = _base_model(recipe)
        model.add_controlnet()
    else:
        model = Generator(recipe.model)
    model.unet.requires_grad_(not controlled)
    return model


class GeneratorObjective(Objective):
    model: Generator

    def __init__(self, recipe: GeneratorRecipe) -> None:
        super().__init__()
        self.recipe, self.model = recipe, _starting_model(recipe)
        self.scheduler = make_scheduler(self.model.noise)
        if isinstance(self.model.space, Autoencoder):
            self.latents = Latents(self.model.space, recipe.remember_latents)
        if recipe.gradient_checkpointing:
            recompute_activations(self.model, (ResnetBlock2D, Transformer2DModel))

    def stream(self, examples: Sequence[Example], held_out: bool) -> Stream:
        settings = self.model.settings
        if settings.controlled and not all(example.input for example in examples):
            raise UsageError("A ControlNet needs each face's map: add --inputs MAPS.")
        unconditional = Maps if settings.space == "classes" else Faces
        kind = MappedFaces if settings.controlled else unconditional
        return kind(examples, settings.side, seed=0 if held_out else self.recipe.seed)

    def unsharded(self) -> list[nn.Module]:
        return [self.model.space]

    def optimizers(self) -> list[torch.optim.Optimizer]:
        return [adamw(self.model, self.recipe)]

    def forward(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        return {"loss": self._errors(self.model, batch).mean()}

    def _errors(self, model: Generator, batch: Batch) -> Tensor:
        space, generators = model.space, batch.generators()
        if isinstance(space, Autoencoder):
            clean = self.latents.draw(batch.target, generators)
        else:
            clean = space.encode(batch.target)
        noised = add_noise(clean, self.scheduler, generators, self.recipe.noise_bias)
        output = model(noised.sample, noised.steps, batch.input)
        if isinstance(space, Autoencoder):
            return F.mse_loss(output, noised.noise, reduction="none").mean((1, 2, 3))
        # This weight makes it the error of the velocity, but for the limit.
        kept = self.scheduler.alphas_cumprod.to(clean.device)[noised.steps]
        return space.error(output, clean) * (1 / (1 - kept)).clamp_max(_MOST_WEIGHT)

    def predict(self, model: StoredModel, batch: Batch) -> Prediction:
        assert isinstance(model, Generator)
        rows = [batch.input, model.sample(batch.seeds, batch.input), batch.target]
        scores = {"loss": self._errors(model, batch)}
        return Prediction(scores, rows if model.settings.controlled else rows[1:])
