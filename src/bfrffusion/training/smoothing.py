"""A frozen network that gives the same values as before, but less noisy gradients.

Through a stack of ReLUs and maxima, a gradient depends on which of them happened to fire. That part
differs for every picture, so it teaches a model little, and in a small batch it drowns the rest.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_SOFTNESS = 0.3  # the width of a ReLU's bend, in standard deviations of its input


class _Rectify(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        bend = _SOFTNESS * x[..., ::3, ::3].std((1, 2, 3), keepdim=True)
        ctx.save_for_backward((x / (bend + 1e-6).to(x.dtype)).sigmoid_())
        return x.relu()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        slope: Tensor = ctx.saved_tensors[0]
        return gradient * slope


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        return F.max_pool2d(x, 2)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        # Equal shares would mostly go to silent units, and starve the deep layers' terms.
        x: Tensor = ctx.saved_tensors[0]
        per_unit = gradient / F.avg_pool2d(x, 2, divisor_override=1).clamp_min(1e-3)
        spread = F.interpolate(per_unit, scale_factor=2)
        if spread.shape != x.shape:  # pooling passes over an odd last row or column
            spread = F.pad(spread, (0, x.shape[3] % 2, 0, x.shape[2] % 2))
        return spread.mul_(x)


class _SmoothReLU(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return _Rectify.apply(x) if x.requires_grad else x.relu_()


class _SmoothMaximum(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return _Pool.apply(x)


def smooth_gradients(network: nn.Module) -> None:
    """A ReLU gets a softplus's slope; a 2 x 2 maximum shares its gradient out by size."""
    for name, layer in network.named_children():
        if isinstance(layer, nn.ReLU):
            setattr(network, name, _SmoothReLU())
        elif isinstance(layer, nn.MaxPool2d):
            setattr(network, name, _SmoothMaximum())
        else:
            smooth_gradients(layer)
