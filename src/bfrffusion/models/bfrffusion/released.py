"""Reading the authors' checkpoint, whose tensors have other names than ours."""

import re
from collections.abc import Mapping

import torch
from diffusers.loaders.single_file_utils import (
    convert_ldm_unet_checkpoint,
    convert_ldm_vae_checkpoint,
)
from torch import Tensor

from bfrffusion.errors import ModelError
from bfrffusion.models.assembly import assemble, name_some
from bfrffusion.models.base import FaceModel
from bfrffusion.models.bfrffusion.autoencoder import vae_config
from bfrffusion.models.bfrffusion.model import BFRffusion
from bfrffusion.models.bfrffusion.pdum import unet_config
from bfrffusion.models.bfrffusion.sampling import make_scheduler
from bfrffusion.models.bfrffusion.settings import PaperSettings

_BLOCKS = (
    "encoder1",
    "encoder2",
    "encoder3",
    "mid1",
    "mid2",
    "mid3",
    "decoder3",
    "decoder2",
    "decoder1",
)
_BLOCK_PARTS = {
    "norm1.body": "norm1",
    "norm2.body": "norm2",
    "attn": "attention",
    "attn.qkv": "attention.qkv",
    "attn.qkv_dwconv": "attention.depthwise",
    "attn.project_out": "attention.out",
    "ffn.project_in": "feed_forward.expand",
    "ffn.dwconv": "feed_forward.depthwise",
    "ffn.pwconw": "feed_forward.pointwise",
    "ffn.project_out": "feed_forward.out",
    "adaLN_modulation.1": "modulation",
}
_CONTROL = {
    **{f"time_embed.{n}": f"sdrm.time.{n}" for n in (0, 2)},
    **{f"input_hint_block.{n}": f"sdrm.image.{n}" for n in range(0, 16, 2)},
    "input_blocks.0": "sdrm.latent",
    "resblock.in_layers.0": "sdrm.block.norm1",
    "resblock.in_layers.2": "sdrm.block.conv1",
    "resblock.emb_layers.1": "sdrm.block.modulation",
    "resblock.out_layers.0": "sdrm.block.norm2",
    "resblock.out_layers.3": "sdrm.block.conv2",
    **{f"down{n + 1}.op": f"mfem.down.{n}" for n in range(3)},
    **{f"up{n + 1}.conv": f"mfem.up.{n}" for n in range(3)},
    **{f"reduce_chan_level{n + 1}": f"mfem.merge.{n}" for n in range(3)},
    **{f"zero_convs_module.{n}.0": f"mfem.outputs.{n}" for n in range(len(_BLOCKS))},
    **{
        f"{block}.{theirs}": f"mfem.blocks.{n}.{ours}"
        for n, block in enumerate(_BLOCKS)
        for theirs, ours in _BLOCK_PARTS.items()
    },
}
_PROMPT = {
    **{f"time_embed.{n}": f"ttpm.time.{n}" for n in (0, 2)},
    **{f"transform_in.{n}": f"ttpm.mlp_in.{n}" for n in (0, 2)},
    **{f"transform_out.{n}": f"ttpm.mlp_out.{n}" for n in (0, 2)},
    "atten.to_v": "ttpm.value",
    "atten.to_out.0": "ttpm.out",
}
_LAYERS = {
    **{f"control_model.{theirs}": ours for theirs, ours in _CONTROL.items()},
    **{f"cond_stage_model.{theirs}": ours for theirs, ours in _PROMPT.items()},
}
_PROMPT_TENSOR = "cond_stage_model.learnable_param"
# Values that follow from the betas, and the attention weights that cancel out (see TTPM).
_WITHOUT_EFFECT = re.compile(
    r"betas|logvar|posterior_\w+|\w*alphas_cumprod\w*|cond_stage_model\.atten\.to_[qk]\.weight"
)


def from_released(weights: Mapping[str, Tensor]) -> FaceModel:
    """Every tensor of the model must be there, and nothing else."""
    try:
        settings = _settings(weights)
        betas = weights["betas"].float()
        renamed = _rename(weights, settings)
    except KeyError as error:
        raise ModelError(f"it lacks {error.args[0]}.") from error
    except (IndexError, ValueError) as error:
        raise ModelError(
            f"its tensors do not have the released network's shapes ({error})."
        ) from error
    expected = make_scheduler().betas
    if betas.shape != expected.shape or not torch.allclose(betas, expected, rtol=1e-2):
        raise ModelError("it was trained with another noise schedule than BFRffusion's.")
    # diffusers' converters drop what they do not know, so see which tensors came through.
    used = {tensor.data_ptr() for tensor in renamed.values()}
    if unused := [
        name
        for name, tensor in weights.items()
        if tensor.data_ptr() not in used and not _WITHOUT_EFFECT.fullmatch(name)
    ]:
        raise ModelError(f"BFRffusion has no place for its {name_some(unused)}.")
    return assemble(lambda: BFRffusion(settings), renamed)


def _settings(weights: Mapping[str, Tensor]) -> PaperSettings:
    width = weights["model.diffusion_model.input_blocks.0.0.weight"].shape[0]
    tokens, prompt_width = weights[_PROMPT_TENSOR].shape
    return PaperSettings(
        width=width,
        # No shape shows it. Stable Diffusion's is 64; a network too narrow for that has two heads.
        head_size=min(PaperSettings.head_size, width // 2),
        prompt_tokens=tokens,
        prompt_width=prompt_width,
        ttpm_width=weights["cond_stage_model.transform_in.0.weight"].shape[0],
        vae_width=weights["first_stage_model.encoder.conv_in.weight"].shape[0],
    )


def _rename(weights: Mapping[str, Tensor], settings: PaperSettings) -> dict[str, Tensor]:
    unet = convert_ldm_unet_checkpoint(weights, unet_config(settings))
    vae = convert_ldm_vae_checkpoint(weights, vae_config(settings.vae_width))
    renamed = {"ttpm.prompt": weights[_PROMPT_TENSOR]}
    renamed |= {f"pdum.unet.{name}": tensor for name, tensor in unet.items()}
    renamed |= {f"autoencoder.vae.{name}": tensor for name, tensor in vae.items()}
    for name, tensor in weights.items():
        layer, _, leaf = name.rpartition(".")
        if layer in _LAYERS:
            renamed[f"{_LAYERS[layer]}.{leaf}"] = tensor
    # The converters put None where a tensor is missing.
    return {name: tensor for name, tensor in renamed.items() if tensor is not None}
