"""LPIPS on VGG-16, with its features exposed so that training can use them twice."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import lpips
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bfrffusion.models.outside.winograd import FrozenConvolution
from bfrffusion.models.pickles import read_pickled
from bfrffusion.models.registry import REGISTRY
from bfrffusion.models.weight_files import load_published


class _UnitLength(torch.autograd.Function):
    """`F.normalize` over channels, with half as many passes through memory going back."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        inverse = torch.rsqrt((x * x).sum(1, keepdim=True) + 1e-12)
        unit = x * inverse
        ctx.save_for_backward(unit, inverse)
        return unit

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        unit, inverse = ctx.saved_tensors
        along = (gradient * unit).sum(1, keepdim=True)
        return torch.addcmul(gradient, unit, along, value=-1).mul_(inverse)


def _calibrated_lpips() -> Any:
    """The package's network with a random VGG. It cannot read its own calibration's old format."""
    with warnings.catch_warnings(action="ignore"):  # lpips calls torchvision the old way
        whole = lpips.LPIPS(pretrained=False, net="vgg", pnet_rand=True, verbose=False)
    calibration = read_pickled(Path(lpips.__file__).parent / "weights/v0.1/vgg.pth")
    whole.load_state_dict(calibration, strict=False)
    return whole


def _stored_name(name: str) -> str:
    """lpips groups the layers into slices, but keeps torchvision's numbers."""
    return f"features.{name.partition('.')[2]}"


class Perceptual(nn.Module):
    """The `lpips` package's network and calibration, with the VGG weights taken from the hub."""

    widths: tuple[int, ...] = (64, 128, 256, 512, 512)

    def __init__(self, vgg_file: str | Path | None = None) -> None:
        super().__init__()
        whole = _calibrated_lpips()
        self.scaling, self.vgg, self.calibration = whole.scaling_layer, whole.net, whole.lins
        path = REGISTRY["vgg16"].locate(vgg_file)
        load_published(self.vgg, path, "torchvision's VGG-16", _stored_name)
        self.requires_grad_(False)
        for part in self.vgg.children():
            for name, layer in part.named_children():
                if isinstance(layer, nn.Conv2d):
                    setattr(part, name, FrozenConvolution(layer))

    def activations(self, pictures: Tensor) -> list[Tensor]:
        """Five maps for `(batch, 3, height, width)` RGB in [0, 1]."""
        scaled = self.scaling(2 * pictures - 1)
        return list(self.vgg(scaled.contiguous(memory_format=torch.channels_last)))

    @staticmethod
    def normalised(activations: Sequence[Tensor]) -> list[Tensor]:
        return [_UnitLength.apply(each) for each in activations]

    def features(self, pictures: Tensor) -> list[Tensor]:
        """The activations as unit-length vectors, which LPIPS compares."""
        return self.normalised(self.activations(pictures))

    def distance(self, first: Sequence[Tensor], second: Sequence[Tensor]) -> Tensor:
        """LPIPS, `(batch,)`, between two sets of `features`."""
        terms = []
        for a, b, layer in zip(first, second, self.calibration, strict=True):
            squares = F.mse_loss(a, b, reduction="none")  # in one pass, and one more going back
            places = squares.movedim(1, -1) @ layer.model[-1].weight.flatten()
            terms.append(places.float().mean((1, 2)))
        return torch.stack(terms).sum(0)

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        return self.distance(self.features(first), self.features(second))
