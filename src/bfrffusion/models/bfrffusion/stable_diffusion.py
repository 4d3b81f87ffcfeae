"""Loading the pretrained parts of Stable Diffusion, and a new BFRffusion around them."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
from diffusers.models.autoencoders.autoencoder_kl import AutoencoderKL
from diffusers.models.unets.unet_2d_condition import UNet2DConditionModel
from diffusers.schedulers.scheduling_ddim import DDIMScheduler
from torch import Tensor

from bfrffusion.errors import ModelError
from bfrffusion.models.assembly import name_some
from bfrffusion.models.bfrffusion.autoencoder import vae_config
from bfrffusion.models.bfrffusion.model import BFRffusion
from bfrffusion.models.bfrffusion.pdum import unet_config
from bfrffusion.models.bfrffusion.settings import PaperSettings
from bfrffusion.models.bfrffusion.ttpm import FixedPrompt
from bfrffusion.models.registry import STABLE_DIFFUSION, folder_of

_WEIGHTS = "config.json", "diffusion_pytorch_model.safetensors"
_TEXT_ENCODER = "text_encoder/config.json", "text_encoder/model.safetensors", "tokenizer/*"

Config = dict[str, Any]


class Parts(NamedTuple):
    unet: UNet2DConditionModel | None
    vae: AutoencoderKL | None
    empty_prompt: Tensor | None


def load_parts(
    source: str | Path, unet: Config | None, vae: Config | None, prompt_tokens: int | None
) -> Parts:
    """The parts that are described, from a hub id or a folder in diffusers' layout."""
    networks = [part for part, config in (("unet", unet), ("vae", vae)) if config]
    wanted = ["scheduler/*", *(f"{part}/{file}" for part in networks for file in _WEIGHTS)]
    folder = folder_of(source, [*wanted, *(_TEXT_ENCODER if prompt_tokens else ())])
    try:
        schedule: Any = DDIMScheduler.load_config(folder / "scheduler")
        if (target := schedule.get("prediction_type", "epsilon")) != "epsilon":
            raise ModelError(f"{source} predicts '{target}', not noise; use the 2.1-base model.")
        return Parts(
            _load(UNet2DConditionModel, folder / "unet", unet) if unet else None,
            _load(AutoencoderKL, folder / "vae", vae) if vae else None,
            _empty_prompt(folder, prompt_tokens) if prompt_tokens else None,
        )
    except OSError as error:
        raise ModelError(
            f"{source} is not Stable Diffusion in diffusers' layout: {error}"
        ) from error


def start_from_stable_diffusion(
    settings: PaperSettings,
    source: str | Path = STABLE_DIFFUSION,
    vae: AutoencoderKL | None = None,
    random_unet: bool = False,
) -> BFRffusion:
    """`vae` replaces the one in `source`."""
    parts = load_parts(
        source,
        None if random_unet else unet_config(settings),
        None if vae else vae_config(settings.vae_width),
        settings.prompt_tokens if settings.prompt == "clip" else None,
    )
    model = BFRffusion(settings, parts.unet, vae or parts.vae)
    if isinstance(model.ttpm, FixedPrompt) and parts.empty_prompt is not None:
        model.ttpm.embedding.copy_(parts.empty_prompt)
    return model


def load_vae(source: str | Path, settings: PaperSettings) -> AutoencoderKL:
    """A VAE on its own, such as stabilityai/sd-vae-ft-mse."""
    try:
        return _load(AutoencoderKL, folder_of(source, _WEIGHTS), vae_config(settings.vae_width))
    except OSError as error:
        raise ModelError(f"{source} is not a VAE in diffusers' layout: {error}") from error


def _load(network: Any, folder: Path, config: Config) -> Any:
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
    from transformers import CLIPTextModel, CLIPTokenizer  # slow to import, and seldom needed

    tokenizer = CLIPTokenizer.from_pretrained(folder / "tokenizer")
    encoder = CLIPTextModel.from_pretrained(folder / "text_encoder", use_safetensors=True)
    ids = tokenizer("", padding="max_length", max_length=tokens, return_tensors="pt").input_ids
    return encoder(ids).last_hidden_state[0]
