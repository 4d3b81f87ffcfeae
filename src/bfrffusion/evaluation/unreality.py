"""How unlike real faces a set of aligned faces looks. It needs no clean counterparts.

It rewards any face-like texture, and is nearly blind to shape. No loss may use it or its network.
"""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torchvision.models import resnet50

from bfrffusion.media.tensors import to_batch, to_imagenet
from bfrffusion.models.registry import REGISTRY

PARTS = {
    "eyes": [(192, 145, 96), (192, 271, 96)],
    "mouth": [(308, 192, 128)],
    "hair": [(20, 192, 128), (120, 60, 128), (120, 324, 128)],
}
"""Squares of a 512 px face: top, left and side."""


class Textures:
    """Describes each square by ResNet-50's channel means at strides 8 and 16."""

    def __init__(self, weights: Path | None = None) -> None:
        self.network = resnet50().eval()
        self.network.load_state_dict(load_file(REGISTRY["resnet50"].locate(weights)))

    @torch.inference_mode()
    def __call__(self, faces: Iterable[np.ndarray]) -> dict[str, Tensor]:
        """From 8-bit RGB faces to `(squares, features)` for each part."""
        net, rows = self.network, {part: list[Tensor]() for part in PARTS}
        for face in faces:
            grey = cv2.cvtColor(cv2.cvtColor(face, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
            for part, squares in PARTS.items():
                x = to_imagenet(to_batch([grey[y : y + s, x : x + s] for y, x, s in squares]))
                fine = net.layer2(net.layer1(net.maxpool(net.relu(net.bn1(net.conv1(x))))))
                rows[part].append(torch.cat([fine.mean((2, 3)), net.layer3(fine).mean((2, 3))], 1))
        return {part: torch.cat(each).double() for part, each in rows.items()}


def unreality(faces: dict[str, Tensor], real: dict[str, Tensor]) -> float:
    """100 times the parts' mean squared MMD, between two sets of `Textures`."""
    return 100 * float(np.mean([_squared_mmd(faces[part], real[part]) for part in PARTS]))


def _squared_mmd(given: Tensor, real: Tensor) -> float:
    """Unbiased, with a Gaussian kernel as wide as the real squares' median distance."""
    given, real = (x / (real.std(0) + 1e-6) for x in (given, real))
    squares = torch.pdist(given) ** 2, torch.pdist(real) ** 2, torch.cdist(given, real) ** 2
    own, reals, between = (torch.exp(-each / squares[1].median()).mean() for each in squares)
    return float(own + reals - 2 * between)
