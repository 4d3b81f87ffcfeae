"""A new, untrained BFRffusion around a pretrained Stable Diffusion."""

from pathlib import Path
from typing import Any

import torch
from diffusers.models.autoencoders.autoencoder_kl import AutoencoderKL
from diffusers.models.unets.unet_2d_condition import UNet2DConditionModel
from diffusers.schedulers.scheduling_ddim import DDIMScheduler
from torch import Tensor

from bfrffusion.errors import ModelError
from bfrffusion.models.assembly import name_some
from bfrffusion.models.paper.autoencoder import vae_config
from bfrffusion.models.paper.model import BFRffusion
from bfrffusion.models.paper.pdum import unet_config
from bfrffusion.models.paper.settings import PaperSettings
from bfrffusion.models.paper.ttpm import FixedPrompt
from bfrffusion.pretrained.sources import STABLE_DIFFUSION, folder_of

_WEIGHTS = "config.json", "diffusion_pytorch_model.safetensors"
_TEXT_ENCODER = "text_encoder/config.json", "text_encoder/model.safetensors", "tokenizer/*"


def start_from_stable_diffusion(
    settings: PaperSettings,
    source: str | Path = STABLE_DIFFUSION,
    vae: AutoencoderKL | None = None,
    random_unet: bool = False,
) -> BFRffusion:
    """`source` is a hub id or a folder in diffusers' layout. `vae` replaces its VAE."""
    parts = [part for part, unused in (("unet", random_unet), ("vae", vae)) if not unused]
    wanted = ["scheduler/*", *(f"{part}/{file}" for part in parts for file in _WEIGHTS)]
    folder = folder_of(source, [*wanted, *(_TEXT_ENCODER if settings.prompt == "clip" else ())])
    try:
        schedule: Any = DDIMScheduler.load_config(folder / "scheduler")
        if (target := schedule.get("prediction_type", "epsilon")) != "epsilon":
            raise ModelError(f"{source} predicts '{target}', not noise; use the 2.1-base model.")
        unet = None
        if not random_unet:
            unet = _load(UNet2DConditionModel, folder / "unet", unet_config(settings))
        model = BFRffusion(settings, unet, vae or load_vae(folder / "vae", settings))
        if isinstance(model.ttpm, FixedPrompt):
            model.ttpm.embedding.copy_(_empty_prompt(folder, settings.prompt_tokens))
    except OSError as error:
        raise ModelError(
            f"{source} is not Stable Diffusion in diffusers' layout: {error}"
        ) from error
    return model


def load_vae(source: str | Path, settings: PaperSettings) -> AutoencoderKL:
    """A VAE on its own, such as stabilityai/sd-vae-ft-mse."""
    try:
        return _load(AutoencoderKL, folder_of(source, _WEIGHTS), vae_config(settings))
    except OSError as error:
        raise ModelError(f"{source} is not a VAE in diffusers' layout: {error}") from error


def _load(network: Any, folder: Path, config: dict[str, Any]) -> Any:
    """Our model files store only settings, so the network must be the one that they describe."""
    loaded, notes = network.from_pretrained(folder, use_safetensors=True, output_loading_info=True)
    for key, needed in config.items():
        found = loaded.config[key]
        if (list(found) if isinstance(found, tuple) else found) != needed:
            raise ModelError(f"{folder} has {key} = {found}, but the settings need {needed}.")
    if notes["missing_keys"]:
        raise ModelError(f"{folder} lacks {name_some(notes['missing_keys'])}.")
    return loaded


@torch.no_grad()
def _empty_prompt(folder: Path, tokens: int) -> Tensor:
    from transformers import CLIPTextModel, CLIPTokenizer  # only this ablation needs them

    tokenizer = CLIPTokenizer.from_pretrained(folder / "tokenizer")
    encoder = CLIPTextModel.from_pretrained(folder / "text_encoder", use_safetensors=True)
    ids = tokenizer("", padding="max_length", max_length=tokens, return_tensors="pt").input_ids
    return encoder(ids).last_hidden_state[0]
