"""How unlike real faces a set of aligned faces looks. It needs no clean counterparts.

It rewards any face-like texture, and is nearly blind to shape. No loss may use it or its network.
"""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torchvision.models import resnet50

from bfrffusion.errors import ModelError
from bfrffusion.faces.geometry import TEMPLATE_SIDE
from bfrffusion.media.picture import resize
from bfrffusion.media.tensors import to_batch, to_imagenet
from bfrffusion.models.registry import REGISTRY

PARTS = {
    "eyes": [(192, 145, 96), (192, 271, 96)],
    "mouth": [(308, 192, 128)],
    "hair": [(20, 192, 128), (120, 60, 128), (120, 324, 128)],
}
"""Squares of a 512 px face: top, left and side."""
REAL_TEXTURES = Path(__file__).with_name("real_textures.npy")
"""Of 100 FFHQ faces that no bundled network was trained on; benchmarks/unreality.py writes it."""
_ROWS_AT_ONCE = 1024  # of the matrix of all distances


class Textures(nn.Module):
    """Describes each square by ResNet-50's channel means at strides 8 and 16."""

    def __init__(self, weights: Path | None = None) -> None:
        super().__init__()
        self.network, path = resnet50(), REGISTRY["resnet50"].locate(weights)
        try:
            self.network.load_state_dict(load_file(path))
        except (SafetensorError, RuntimeError) as error:
            raise ModelError(f"{path} is not ResNet-50 in safetensors.") from error
        self.eval()

    @torch.inference_mode()
    def forward(self, faces: Iterable[np.ndarray]) -> np.ndarray:
        """From 8-bit RGB faces to `(faces, squares, features)`."""
        return np.stack([self._of_one(face).cpu().numpy() for face in faces])

    def _of_one(self, face: np.ndarray) -> Tensor:
        grey = cv2.cvtColor(resize(face, (TEMPLATE_SIDE, TEMPLATE_SIDE)), cv2.COLOR_RGB2GRAY)
        grey, net, rows = cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB), self.network, []
        for squares in PARTS.values():
            x = to_imagenet(to_batch([grey[y : y + s, x : x + s] for y, x, s in squares]))
            x = net.conv1(x.to(net.conv1.weight.device))
            fine = net.layer2(net.layer1(net.maxpool(net.relu(net.bn1(x)))))
            rows.append(torch.cat([fine.mean((2, 3)), net.layer3(fine).mean((2, 3))], 1))
        return torch.cat(rows)


def unreality(faces: np.ndarray, real: np.ndarray) -> float:
    """100 times the parts' mean squared MMD, between two results of `Textures`."""
    return float(pseudo_values(faces, real).mean())


def pseudo_values(faces: np.ndarray, real: np.ndarray) -> np.ndarray:
    """`unreality` plus each face's influence on it.

    Their mean is the unreality, and resampling them gives its uncertainty, as for any score.
    """
    sizes = [len(squares) for squares in PARTS.values()]
    parts = zip(*(torch.tensor(x).split(sizes, 1) for x in (faces, real)), strict=True)
    return 100 * torch.stack([_squared_mmd(*part) for part in parts]).mean(0).numpy()


def _squared_mmd(faces: Tensor, real: Tensor) -> Tensor:
    """Unbiased, with a Gaussian kernel as wide as the real squares' median distance."""
    given, real = faces.flatten(0, 1).double(), real.flatten(0, 1).double()
    given, real = (x / (real.std(0) + 1e-6) for x in (given, real))
    distances = torch.pdist(real) ** 2
    width = distances.median()

    def sums(others: Tensor) -> Tensor:
        """Of the kernel, from one of each face's squares to all of `others`."""
        rows = (torch.cdist(some, others) ** 2 for some in given.split(_ROWS_AT_ONCE))
        totals = torch.cat([torch.exp(-each / width).sum(1) for each in rows])
        return totals.view(len(faces), -1).mean(1)

    own, between = (sums(given) - 1) / (len(given) - 1), sums(real) / len(real)
    return 2 * own - own.mean() + torch.exp(-distances / width).mean() - 2 * between
