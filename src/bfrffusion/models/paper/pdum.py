"""PDUM, the pretrained denoising U-Net module: diffusers' U-Net, with MFEM's features added."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from diffusers.models.attention_processor import Attention
from diffusers.models.transformers.transformer_2d import Transformer2DModel
from diffusers.models.unets.unet_2d_condition import UNet2DConditionModel
from torch import Tensor, nn

from bfrffusion.models.paper.settings import (
    LEVELS,
    PaperSettings,
    unet_layout,
)

_FEATURE_LAYER = 1  # features are added after the second layer of each down and up block

KeysAndValues = Mapping[nn.Module, Tensor]
"""The prompt as each transformer projects it, `(batch or 1, tokens, 2 * width)`."""


def unet_config(settings: PaperSettings) -> dict[str, Any]:
    """Stable Diffusion 2.1-base's U-Net, at the sizes of `settings`."""
    widths = [settings.width * multiple for multiple in LEVELS]
    return unet_layout(widths, settings.head_size, settings.prompt_width)


class _ProjectedPromptAttention:
    """An attention processor that is handed keys and values where others are handed the prompt."""

    def __call__(
        self,
        attn: Attention,
        hidden_states: Tensor,
        encoder_hidden_states: Tensor,
        attention_mask: None = None,
    ) -> Tensor:
        keys, values = encoder_hidden_states.expand(len(hidden_states), -1, -1).chunk(2, -1)
        q, k, v = (
            x.unflatten(-1, (attn.heads, -1)).transpose(1, 2)
            for x in (attn.to_q(hidden_states), keys, values)
        )
        mixed = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        return attn.to_out[0](mixed)


class PDUM(nn.Module):
    """Calls the U-Net's own layers in order.

    Its `forward` has no argument for adding features inside the up blocks, and hooks would have to
    get them from state that concurrent calls share.
    """

    def __init__(self, unet: UNet2DConditionModel) -> None:
        super().__init__()
        self.unet: Any = unet
        for attention in self._prompt_attentions().values():
            attention.set_processor(_ProjectedPromptAttention())

    def _prompt_attentions(self) -> dict[nn.Module, Any]:
        transformers = (m for m in self.unet.modules() if isinstance(m, Transformer2DModel))
        return {m: m.transformer_blocks[0].attn2 for m in transformers}

    def project(self, prompt: Tensor) -> KeysAndValues:
        return {
            transformer: torch.cat([attention.to_k(prompt), attention.to_v(prompt)], -1)
            for transformer, attention in self._prompt_attentions().items()
        }

    def forward(
        self, latent: Tensor, emb: Tensor, prompt: KeysAndValues, features: Sequence[Tensor]
    ) -> Tensor:
        """The predicted noise. `emb` comes from the U-Net's `time_embedding`."""
        unet, remaining = self.unet, iter(features)

        def layer(block: Any, index: int, x: Tensor) -> Tensor:
            x = block.resnets[index](x, emb)
            if hasattr(block, "attentions"):
                transformer = block.attentions[index]
                x = transformer(x, prompt[transformer], return_dict=False)[0]
            return x + next(remaining) if index == _FEATURE_LAYER else x

        x = unet.conv_in(latent)
        skips = [x]
        for block in unet.down_blocks:
            for index in range(len(block.resnets)):
                skips.append(x := layer(block, index, x))
            for downsampler in block.downsamplers or []:
                skips.append(x := downsampler(x))
        x = unet.mid_block(x, emb, prompt[unet.mid_block.attentions[0]]) + next(remaining)
        for block in unet.up_blocks:
            for index in range(len(block.resnets)):
                x = layer(block, index, torch.cat([x, skips.pop()], 1))
            for upsampler in block.upsamplers or []:
                x = upsampler(x)
        return unet.conv_out(unet.conv_act(unet.conv_norm_out(x)))
