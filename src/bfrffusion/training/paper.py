"""The objective of BFRffusion: predict the noise, first around a frozen U-Net (Section IV-A)."""

from dataclasses import asdict, replace

import torch
import torch.nn.functional as F
from diffusers.models.resnet import ResnetBlock2D
from diffusers.models.transformers.transformer_2d import Transformer2DModel
from torch import Tensor, nn

from bfrffusion.data.stream import Batch
from bfrffusion.errors import UsageError
from bfrffusion.models.bfrffusion.layers import ResidualBlock
from bfrffusion.models.bfrffusion.mfem import TransformerBlock
from bfrffusion.models.bfrffusion.model import BFRffusion
from bfrffusion.models.bfrffusion.sampling import make_scheduler
from bfrffusion.models.bfrffusion.stable_diffusion import load_vae, start_from_stable_diffusion
from bfrffusion.models.loading import load_model_of
from bfrffusion.training.diffusion import Latents, adamw, add_noise, recompute_activations
from bfrffusion.training.objective import RestorerObjective
from bfrffusion.training.recipes import PaperRecipe

_UNET_PARTS = {
    "none": (),
    "encoder": ("conv_in.", "down_blocks."),
    "decoder": ("up_blocks.", "conv_norm_out.", "conv_out."),
    "all": ("",),
}
_BLOCKS = ResnetBlock2D, Transformer2DModel, ResidualBlock, TransformerBlock


def _new_model(recipe: PaperRecipe) -> BFRffusion:
    vae = load_vae(recipe.vae, recipe.model) if recipe.vae else None
    if not recipe.stable_diffusion:
        return BFRffusion(recipe.model, vae=vae)
    return start_from_stable_diffusion(
        recipe.model, recipe.stable_diffusion, vae, recipe.random_unet
    )


def _trained_model(source: str, recipe: PaperRecipe) -> BFRffusion:
    """The file decides the network, and the recipe the resolution."""
    model = load_model_of(BFRffusion, source)
    model.settings = replace(model.settings, side=recipe.model.side)
    preset, found = asdict(type(recipe)().model), asdict(model.settings)
    for key, asked in asdict(recipe.model).items():
        if asked not in (preset[key], found[key]):
            raise UsageError(f"{source} has model.{key} = {found[key]}; the recipe has {asked}.")
    return model.float()


class PaperObjective(RestorerObjective):
    model: BFRffusion
    recipe: PaperRecipe

    def __init__(self, recipe: PaperRecipe) -> None:
        super().__init__()
        self.recipe = recipe
        source = recipe.start_from
        self.model = _trained_model(source, recipe) if source else _new_model(recipe)
        self.latents = Latents(self.model.autoencoder, recipe.remember_latents)
        self.scheduler = make_scheduler()
        # DDP averages only the gradients of weights that train at the time when it is built.
        self.model.pdum.requires_grad_(False)
        self.enter_phase(1)
        if recipe.gradient_checkpointing:
            for part in (self.model.mfem, self.model.pdum):
                recompute_activations(part, _BLOCKS)

    def _unfreezing(self) -> list[nn.Parameter]:
        prefixes = _UNET_PARTS[self.recipe.unfreeze]
        weights = self.model.pdum.unet.named_parameters()
        return [weight for name, weight in weights if name.startswith(prefixes)]

    def unsharded(self) -> list[nn.Module]:
        return [self.model.autoencoder]

    def optimizers(self) -> list[torch.optim.Optimizer]:
        return [adamw(self.model, self.recipe)]

    def enter_phase(self, progress: float) -> None:
        for weight in self._unfreezing():
            weight.requires_grad_(progress >= self.recipe.unfreeze_from)

    def forward(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        model, generators = self.model, batch.generators()
        noised = add_noise(self.latents.draw(batch.target, generators), self.scheduler, generators)
        image, time = model.image_terms(batch.input), model.time_terms(noised.steps)
        return {"loss": F.mse_loss(model(noised.sample, image, time), noised.noise)}
