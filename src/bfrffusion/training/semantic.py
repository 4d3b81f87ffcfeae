"""SigLIP's picture encoder (Zhai et al., 2023), whose features tell what a face's parts are.

VGG sees a hundred pixels of texture. Attention sees whether two eyes match, and where a rim runs.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import SiglipVisionConfig
from transformers.models.siglip.modeling_siglip import SiglipEncoderLayer, SiglipVisionEmbeddings

from bfrffusion.models.registry import REGISTRY
from bfrffusion.models.weight_files import load_published

_SIZES: dict[str, Any] = {"hidden_size": 768, "intermediate_size": 3072}
_SIDE, _CELLS = 224, 14
_TAPS = 2, 5, 8  # layers done; the later ones describe a picture's subject rather than its look
_LONGEST = 1.5  # of a patch's gradient, in medians


class _Evened(torch.autograd.Function):
    """Cuts the few huge gradients, of patches in which the network keeps notes on the whole."""

    @staticmethod
    def forward(ctx: Any, tokens: Tensor) -> Tensor:
        return tokens.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        lengths = torch.linalg.vector_norm(gradient, dim=2, keepdim=True, dtype=torch.float32)
        factors = _LONGEST * lengths.median(1, keepdim=True).values / (lengths + 1e-20)
        return gradient * factors.clamp(max=1).to(gradient.dtype)


def _detached(layer: nn.Module, inputs: object, output: Tensor) -> Tensor:
    return output.detach()


def _stored_name(name: str) -> str:
    return f"vision_model.{name.replace('layers', 'encoder.layers')}"


class Semantic(nn.Module):
    """The first layers of google/siglip-base-patch16-224, frozen."""

    def __init__(self, siglip_file: str | Path | None = None) -> None:
        super().__init__()
        config = SiglipVisionConfig(**_SIZES)
        config._attn_implementation = "sdpa"
        self.widths = (config.hidden_size,) * len(_TAPS)
        self.embeddings = SiglipVisionEmbeddings(config)
        self.layers = nn.ModuleList(SiglipEncoderLayer(config) for _ in range(max(_TAPS)))
        path = REGISTRY["siglip"].locate(siglip_file)
        load_published(self, path, "siglip-base-patch16-224", _stored_name)
        self.requires_grad_(False)
        # A gradient through the attention's weights changes with every shift of the picture.
        for name, layer in self.named_modules():
            if name.endswith(("q_proj", "k_proj")):
                layer.register_forward_hook(_detached)

    def features(self, pictures: Tensor) -> list[Tensor]:
        """Maps of unit-length vectors for `(batch, 3, height, width)` RGB in [0, 1]."""
        if pictures.shape[2:] != (_SIDE, _SIDE):
            pictures = F.interpolate(pictures, (_SIDE, _SIDE), mode="bilinear")
        tokens, maps = self.embeddings(2 * pictures - 1), []
        for done, layer in enumerate(self.layers, 1):
            tokens = layer(_Evened.apply(tokens), None)
            if done in _TAPS:
                # The layer's own norm shrinks a few channels that would drown all the others.
                unit = F.normalize(layer.get_submodule("layer_norm2")(tokens), dim=2)
                maps.append(unit.unflatten(1, (_CELLS, _CELLS)).permute(0, 3, 1, 2))
        return maps

    @staticmethod
    def distance(first: Sequence[Tensor], second: Sequence[Tensor]) -> Tensor:
        """The mean cosine distance, `(batch,)`, between two sets of `features`."""
        terms = [(a - b).square().sum(1).mean((1, 2)) for a, b in zip(first, second, strict=True)]
        return torch.stack(terms).mean(0) / 2
