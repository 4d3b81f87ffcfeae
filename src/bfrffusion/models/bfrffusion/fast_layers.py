"""Faster forms of the model's layers. They compute the same, up to rounding, and cannot train.

Each keeps its weights under their names, so a placed model can still be saved.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bfrffusion.models.outside.fast_layers import winograd_if_faster

_ALIGNMENT = 16  # matrix units want widths in multiples of this, and MFEM's are such as 851


def _derived(weight: Tensor) -> Tensor:
    return nn.Buffer(weight.detach(), persistent=False)


def _depthwise(pixels: Tensor, weight: Tensor) -> Tensor:
    """From and to `(batch, height, width, channels)`."""
    return F.conv2d(pixels.movedim(-1, 1), weight, padding=1, groups=len(weight)).movedim(1, -1)


class _StandIn(nn.Module):
    """Holds the weights of the layer that it replaces."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        for name, part in (*layer.named_children(), *layer.named_parameters(recurse=False)):
            setattr(self, name, part)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


class _ChannelAttention(_StandIn):
    """Stays in the channels-last layout throughout."""

    def forward(self, x: Tensor) -> Tensor:
        pixels, heads = x.movedim(1, -1), len(self.temperature)
        parts = zip(self.qkv.weight.chunk(3), self.depthwise.weight.chunk(3), strict=True)
        q, k, v = (_depthwise(F.linear(pixels, a.flatten(1)), b).flatten(1, 2) for a, b in parts)
        q, k, v = (
            each.unflatten(-1, (heads, -1)).transpose(1, 2)
            for each in (F.normalize(q, dim=1), F.normalize(k, dim=1), v)
        )
        mixed = v @ (q.mT @ k * self.temperature).softmax(-1).mT
        mixed = mixed.transpose(1, 2).reshape(pixels.shape)
        return F.linear(mixed, self.out.weight.flatten(1)).movedim(-1, 1)


class _GatedFeedForward(_StandIn):
    """Computes each branch on its own, and folds `pointwise` into `out`."""

    def __init__(self, layer: Any) -> None:
        super().__init__(layer)
        out, pointwise = layer.out.weight.flatten(1), layer.pointwise.weight.flatten(1)
        folded = (out.float() @ pointwise.float()).to(out.dtype)
        branches = [*layer.expand.weight.flatten(1).chunk(3), *layer.depthwise.weight.chunk(2)]
        if out.dtype != torch.float32:
            extra = -len(pointwise) % _ALIGNMENT
            branches = [torch.cat([w, w.new_zeros(extra, *w.shape[1:])]) for w in branches]
            out, folded = F.pad(out, (0, extra)), F.pad(folded, (0, extra))
        self.to_a, self.to_b, self.to_c, self.around_b, self.around_c = map(_derived, branches)
        self.from_gated, self.from_c = _derived(out), _derived(folded)

    def forward(self, x: Tensor) -> Tensor:
        pixels = x.movedim(1, -1)
        b = _depthwise(F.linear(pixels, self.to_b), self.around_b)
        c = _depthwise(F.linear(pixels, self.to_c), self.around_c)
        gated = F.gelu(F.linear(pixels, self.to_a)).add_(F.gelu(b)).mul_(c)
        return F.linear(gated, self.from_gated).add_(F.linear(c, self.from_c)).movedim(-1, 1)


class _GEGLU(_StandIn):
    """diffusers' own takes both halves from one product, and then neither is contiguous."""

    def forward(self, x: Tensor) -> Tensor:
        halves = zip(self.proj.weight.chunk(2), self.proj.bias.chunk(2), strict=True)
        value, gate = (F.linear(x, weight, bias) for weight, bias in halves)
        return value.mul_(F.gelu(gate))


class _Transformer(_StandIn):
    """diffusers' own copies its result out of the channels-last layout."""

    def forward(self, x: Tensor, encoder_hidden_states: Tensor, **_: Any) -> tuple[Tensor]:
        tokens = self.proj_in(self.norm(x).flatten(2).mT)
        tokens = self.transformer_blocks[0](tokens, encoder_hidden_states=encoder_hidden_states)
        return (self.proj_out(tokens).unflatten(1, x.shape[2:]).movedim(-1, 1).add_(x),)


class _ResnetBlock(_StandIn):
    """With the activations and the sums computed in place."""

    def forward(self, x: Tensor, temb: Tensor | None) -> Tensor:
        change = self.conv1(F.silu(self.norm1(x), inplace=True))
        if temb is not None:
            change += self.time_emb_proj(F.silu(temb))[..., None, None]
        change = self.conv2(F.silu(self.norm2(change), inplace=True))
        return change.add_(self.conv_shortcut(x) if hasattr(self, "conv_shortcut") else x)


class _Upsample(_StandIn):
    """Doubling and then a 3 x 3 convolution, as one transposed convolution: 4/9 of the work."""

    def __init__(self, layer: Any) -> None:
        super().__init__(layer)
        conv = getattr(layer, "conv", layer)
        # Each input pixel reaches a 2 x 2 block, so neighbouring taps are summed.
        summed = F.avg_pool2d(conv.weight.float().flip(2, 3), 2, 1, 1, divisor_override=1)
        kernel = (
            summed.transpose(0, 1).to(conv.weight).contiguous(memory_format=torch.channels_last)
        )
        self.kernel, self.offset = _derived(kernel), _derived(conv.bias)

    def forward(self, x: Tensor) -> Tensor:
        return F.conv_transpose2d(x, self.kernel, self.offset, stride=2, padding=1)


class _GroupNorm(_StandIn):
    """On CUDA, torch's own copies a channels-last map into the other layout."""

    def __init__(self, layer: Any) -> None:
        super().__init__(layer)
        self.num_groups, self.eps = layer.num_groups, layer.eps

    def forward(self, x: Tensor) -> Tensor:
        pixels = x.flatten(2).mT
        sums = pixels.sum(1, dtype=torch.float32)
        squares = torch.linalg.vector_norm(pixels, dim=1, dtype=torch.float32).square()
        moments = torch.stack([sums, squares]).view(2, len(x), self.num_groups, -1)
        mean, square = moments.mean(3, keepdim=True) / pixels.shape[1]
        weight, bias = self.weight.view(self.num_groups, -1), self.bias.view(self.num_groups, -1)
        gain = weight * torch.rsqrt(torch.addcmul(square, mean, mean, value=-1).clamp(0) + self.eps)
        terms = torch.stack([gain, torch.addcmul(bias, mean, gain, value=-1)])
        gain, offset = terms.to(x.dtype).view(2, len(x), -1, *[1] * (x.ndim - 2))
        return torch.addcmul(offset, x, gain)


def replacements(device: torch.device, dtype: torch.dtype) -> dict[str, Callable[[Any], nn.Module]]:
    """For `use_fast_layers`."""
    chosen: dict[str, Callable[[Any], nn.Module]] = {
        "mfem.ChannelAttention": _ChannelAttention,
        "mfem.GatedFeedForward": _GatedFeedForward,
        "activations.GEGLU": _GEGLU,
        "transformer_2d.Transformer2DModel": _Transformer,
        "resnet.ResnetBlock2D": _ResnetBlock,
        "mfem.Upsample": _Upsample,
    }
    if device.type == "cpu" and dtype == torch.float32:
        return chosen | {"conv.Conv2d": winograd_if_faster}  # which beats `_Upsample` too
    chosen["upsampling.Upsample2D"] = _Upsample
    if device.type == "cuda" and dtype != torch.float32:
        chosen["normalization.GroupNorm"] = _GroupNorm
    return chosen
