"""The ResNet-18 ArcFace behind the paper's identity angle. Layers have the published names."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bfrffusion.models.pickles import with_weights

_SIDE = 128
_WIDTHS = 64, 64, 128, 256, 512


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.bn0, self.bn1, self.bn2 = map(nn.BatchNorm2d, (inputs, inputs, outputs))
        self.conv1 = nn.Conv2d(inputs, inputs, 3, padding=1, bias=False)
        self.conv2 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.prelu = nn.PReLU()
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        inner = self.prelu(self.bn1(self.conv1(self.bn0(x))))
        return self.prelu(self.downsample(x) + self.bn2(self.conv2(inner)))


class ArcFace(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        first, last = _WIDTHS[0], _WIDTHS[-1]
        self.conv1 = nn.Conv2d(1, first, 3, padding=1, bias=False)
        self.bn1, self.prelu = nn.BatchNorm2d(first), nn.PReLU()
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(_Block(inputs, outputs), _Block(outputs, outputs))
            for inputs, outputs in pairwise(_WIDTHS)
        )
        self.bn4, self.bn5 = nn.BatchNorm2d(last), nn.BatchNorm1d(last)
        self.fc5 = nn.Linear(last * (_SIDE // 16) ** 2, last)

    def forward(self, grey: Tensor) -> Tensor:
        x = F.max_pool2d(self.prelu(self.bn1(self.conv1(grey))), 2)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.bn5(self.fc5(self.bn4(x).flatten(1)))

    @torch.no_grad()
    def embed(self, faces: Sequence[np.ndarray]) -> np.ndarray:
        """Unit vectors, `(faces, 512)`, for aligned 8-bit RGB faces of any size."""
        # Bilinear without antialiasing, as the paper resizes.
        small = [cv2.resize(cv2.cvtColor(x, cv2.COLOR_RGB2GRAY), (_SIDE, _SIDE)) for x in faces]
        grey = torch.from_numpy(np.stack(small))[:, None].to(self.fc5.weight.device)
        return F.normalize(self(grey / 127.5 - 1)).cpu().numpy()


def load_arcface(path: Path) -> ArcFace:
    return with_weights(ArcFace(), path, "the ResNet-18 ArcFace")


def angles(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Degrees between unit vectors, from their chord: an arccosine is imprecise near zero."""
    return np.degrees(2 * np.arcsin((np.linalg.norm(first - second, axis=-1) / 2).clip(max=1)))
