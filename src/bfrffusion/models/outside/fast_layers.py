"""Faster forms of spandrel's layers. They compute the same, up to rounding, and cannot train."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bfrffusion.models.outside.winograd import FrozenConvolution

_FEWEST_PAIRS = 64 * 64  # of an input and an output channel, for Winograd's method to pay
_ROWS_AT_ONCE = 8  # which stay in the cache


class _Winograd(FrozenConvolution):
    """Tuned for one large picture, where few tiles at once make narrower layers worth it."""

    narrowest, tiles_at_once = 64, 128
    smallest_map = 32  # below this, reading the fourfold weights costs what the products save


def _convolution(weight: Tensor, bias: Tensor | None = None) -> nn.Module:
    """A layer that keeps the size of its input."""
    outputs, inputs, size, _ = weight.shape
    layer = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False, device="meta")
    layer.weight = nn.Parameter(weight, requires_grad=False)
    layer.bias = None if bias is None else nn.Parameter(bias, requires_grad=False)
    return layer


class _GroupNorm(nn.Module):
    """On the CPU, torch's channels-last kernel sums a whole map in one float and errs by 0.1%.

    That is enough to change which codes a network chooses.
    """

    def __init__(self, layer: nn.GroupNorm) -> None:
        super().__init__()
        self.groups, self.eps = layer.num_groups, layer.eps
        self.weight, self.bias = layer.weight, layer.bias

    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu or x.dtype != torch.float32 or torch.compiler.is_compiling():
            return F.group_norm(x, self.groups, self.weight, self.bias, self.eps)
        bands = x.split(_ROWS_AT_ONCE, 2)
        sums = torch.stack([torch.stack([b.sum((2, 3)), b.square().sum((2, 3))]) for b in bands])
        moments = sums.double().sum(0).view(2, len(x), self.groups, -1) / x[0, 0].numel()
        mean, square = moments.mean(3, keepdim=True).expand_as(moments).flatten(2)
        gain = self.weight * torch.rsqrt((square - mean**2).clamp(0) + self.eps)
        offset = self.bias - mean * gain
        return torch.addcmul(offset.float()[..., None, None], x, gain.float()[..., None, None])


class _ResidualBlock(nn.Module):
    """VQGAN's, with the activation and the sum computed in place."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.norm1, self.conv1 = block.norm1, block.conv1
        self.norm2, self.conv2 = block.norm2, block.conv2
        shortcuts = (getattr(block, name, None) for name in ("conv_out", "nin_shortcut"))
        self.shortcut = next(filter(None, shortcuts), nn.Identity())

    def forward(self, x: Tensor, time: None = None) -> Tensor:
        x = x.contiguous(memory_format=torch.channels_last)
        change = self.conv1(F.silu(self.norm1(x), inplace=True))
        return self.conv2(F.silu(self.norm2(change), inplace=True)).add_(self.shortcut(x))


class _ModulatedConvolution(nn.Module):
    """StyleGAN2's, scaling the features and not the weights, so that those can be prepared once."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.modulation, self.convolution = layer.modulation, _convolution(layer.weight[0])
        self.demodulate, self.eps = layer.demodulate, layer.eps
        self.upsample = layer.sample_mode == "upsample"
        self.energy = nn.Buffer(layer.weight[0].square().sum((2, 3)))

    def forward(self, x: Tensor, style: Tensor) -> Tensor:
        scales = self.modulation(style).float()
        x = x.contiguous(memory_format=torch.channels_last) * scales[..., None, None].to(x.dtype)
        if self.upsample:
            x = F.interpolate(x, scale_factor=2, mode="bilinear")
        x = self.convolution(x)
        if not self.demodulate:
            return x.float()  # the picture itself, which is summed over the resolutions
        energy = (scales[:, None].square() * self.energy).sum(2)
        return x.mul_(torch.rsqrt(energy + self.eps)[..., None, None].to(x.dtype))


class _StyleLayer(nn.Module):
    """StyleGAN2's gain, noise, bias and activation, computed in place."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.convolution, self.activate = layer.modulated_conv, layer.activate
        self.noise_gain, self.bias = layer.weight, layer.bias

    def forward(self, x: Tensor, style: Tensor, noise: Tensor) -> Tensor:
        x = self.convolution(x, style).mul_(2**0.5)
        x.add_((self.noise_gain * noise).to(x.dtype)).add_(self.bias.to(x.dtype))
        return self.activate(x)


class _DenseBlock(nn.Module):
    """ESRGAN's, regrouped: each feature map is convolved once, for all the layers that read it.

    So nothing is concatenated, and the convolutions are wide.
    """

    def __init__(self, block: Any) -> None:
        super().__init__()
        layers = [getattr(block, f"conv{number}")[0] for number in range(1, 6)]
        self.growth, starts = layers[0].out_channels, [0, *(c.in_channels for c in layers)]
        self.readers = nn.ModuleList(
            _convolution(
                torch.cat([layer.weight[:, starts[n] : starts[n + 1]] for layer in layers[n:]]),
                None if n else torch.cat([layer.bias for layer in layers]),
            )
            for n in range(len(layers))
        )

    def forward(self, x: Tensor) -> Tensor:
        sums = self.readers[0](x)
        for reader in self.readers[1:]:
            features = F.leaky_relu(sums[:, : self.growth], 0.2)
            sums = reader(features).add_(sums[:, self.growth :])
        return torch.add(x, sums, alpha=0.2)


def winograd_if_faster(layer: Any) -> nn.Module:
    shape = layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.groups
    is_plain = shape == ((3, 3), (1, 1), (1, 1), (1, 1), 1) and layer.padding_mode == "zeros"
    is_wide = layer.in_channels * layer.out_channels >= _FEWEST_PAIRS
    return _Winograd(layer) if is_plain and is_wide else layer


# By the names of spandrel's classes, which it keeps in private modules.
_REPLACEMENTS: dict[str, Callable[[Any], nn.Module]] = {
    "codeformer.ResBlock": _ResidualBlock,
    "restoreformer_arch.ResnetBlock": _ResidualBlock,
    "stylegan2_clean_arch.ModulatedConv2d": _ModulatedConvolution,
    "stylegan2_clean_arch.StyleConv": _StyleLayer,
    "block.ResidualDenseBlock_5C": lambda block: block if block.conv1x1 else _DenseBlock(block),
    "normalization.GroupNorm": _GroupNorm,
    "conv.Conv2d": winograd_if_faster,
}


def use_fast_layers(
    network: nn.Module, replacements: Mapping[str, Callable[[Any], nn.Module]] = _REPLACEMENTS
) -> None:
    """Change the network in place. It is fastest on channels-last input."""
    for name, layer in network.named_children():
        kind = f"{type(layer).__module__.rpartition('.')[2]}.{type(layer).__name__}"
        if kind in replacements:
            setattr(network, name, layer := replacements[kind](layer))
        use_fast_layers(layer, replacements)


def cast_convolutions(network: nn.Module, dtype: torch.dtype) -> None:
    """Autocast would convert the weights again on every pass."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | FrozenConvolution):
            layer.to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]


class InFloat32(nn.Module):
    """Keeps a layer out of autocast."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Any:
        with torch.autocast(x.device.type, enabled=False):
            return self.layer(x.float())
