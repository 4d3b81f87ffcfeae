"""PDUM, the pretrained denoising U-Net module: diffusers' U-Net, with MFEM's features added."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from diffusers.models.attention_processor import Attention
from diffusers.models.unets.unet_2d_condition import UNet2DConditionModel
from torch import Tensor, nn

from bfrffusion.models.bfrffusion.settings import (
    LEVELS,
    PaperSettings,
    unet_layout,
)

_FEATURE_LAYER = 1  # features are added after the second layer of each down and up block

KeysAndValues = Sequence[Tensor]
"""The prompt as each transformer in turn projects it, `(batch or 1, tokens, 2 * width)`."""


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
        for attention in self._prompt_attentions():
            attention.set_processor(_ProjectedPromptAttention())

    def _prompt_attentions(self) -> list[Any]:
        blocks = *self.unet.down_blocks, self.unet.mid_block, *self.unet.up_blocks
        transformers = (each for block in blocks for each in getattr(block, "attentions", []))
        return [transformer.transformer_blocks[0].attn2 for transformer in transformers]

    def project(self, prompt: Tensor) -> KeysAndValues:
        return [torch.cat([a.to_k(prompt), a.to_v(prompt)], -1) for a in self._prompt_attentions()]

    def forward(
        self, latent: Tensor, emb: Tensor, prompt: KeysAndValues, features: Sequence[Tensor]
    ) -> Tensor:
        """The predicted noise. `emb` comes from the U-Net's `time_embedding`."""
        unet, remaining, prompts = self.unet, iter(features), iter(prompt)

        def layer(block: Any, index: int, x: Tensor) -> Tensor:
            x = block.resnets[index](x, emb)
            if hasattr(block, "attentions"):
                x = block.attentions[index](x, next(prompts), return_dict=False)[0]
            return x + next(remaining) if index == _FEATURE_LAYER else x

        x = unet.conv_in(latent)
        skips = [x]
        for block in unet.down_blocks:
            for index in range(len(block.resnets)):
                skips.append(x := layer(block, index, x))
            for downsampler in block.downsamplers or []:
                skips.append(x := downsampler(x))
        x = unet.mid_block(x, emb, next(prompts)) + next(remaining)
        for block in unet.up_blocks:
            for index in range(len(block.resnets)):
                x = layer(block, index, torch.cat([x, skips.pop()], 1))
            for upsampler in block.upsamplers or []:
                x = upsampler(x)
        return unet.conv_out(unet.conv_act(unet.conv_norm_out(x)))
