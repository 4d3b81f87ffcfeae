"""The four-hourglass network behind the paper's landmark distance (Wang, Bo and Li, 2019).

Layers have the published names, which is why many are kept under names with numbers.
"""

from pathlib import Path

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bfrffusion.media.tensors import to_batch
from bfrffusion.models.pickles import with_weights

_SIDE, _WIDTH, _STACKS, _DEPTH = 256, 256, 4, 4
_MAPS = 99  # 98 points, then the face's outlines
_ON_AN_OUTLINE = 0.05


class _Placed(nn.Module):
    """A convolution that is also told each pixel's row, column and distance from the middle."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv = conv

    def forward(self, x: Tensor, outlines: Tensor | None = None) -> Tensor:
        line = torch.linspace(-1, 1, x.shape[-1], device=x.device)
        place = torch.stack(torch.meshgrid(line, line, indexing="ij")).expand(len(x), -1, -1, -1)
        parts = [x, place, place.norm(dim=1, keepdim=True) / 2**0.5]
        if outlines is not None:
            parts.append(place * (outlines > _ON_AN_OUTLINE))
        return self.conv(torch.cat(parts, 1))


class _Block(nn.Module):
    """Three narrowing convolutions, whose outputs stand side by side."""

    def __init__(self, inputs: int = _WIDTH, outputs: int = _WIDTH) -> None:
        super().__init__()
        widths = inputs, outputs // 2, outputs // 4, outputs // 4
        self.bn1, self.bn2, self.bn3 = map(nn.BatchNorm2d, widths[:3])
        self.conv1, self.conv2, self.conv3 = (
            nn.Conv2d(widths[n], widths[n + 1], 3, padding=1, bias=False) for n in range(3)
        )
        self.downsample = nn.Sequential()
        if inputs != outputs:
            widen = nn.Conv2d(inputs, outputs, 1, bias=False)
            self.downsample.extend([nn.BatchNorm2d(inputs), nn.ReLU(), widen])

    def forward(self, x: Tensor) -> Tensor:
        parts = [x]
        for norm, conv in (self.bn1, self.conv1), (self.bn2, self.conv2), (self.bn3, self.conv3):
            parts.append(conv(norm(parts[-1]).relu()))
        return self.downsample(x) + torch.cat(parts[1:], 1)


class _Hourglass(nn.ModuleDict):
    def __init__(self, sees_outlines: bool) -> None:
        names = [f"b{role}_{level}" for role in (1, 2, 3) for level in range(1, _DEPTH + 1)]
        super().__init__({name: _Block() for name in [*names, "b2_plus_1"]})
        self["coordconv"] = _Placed(nn.Conv2d(_WIDTH + 3 + 2 * sees_outlines, _WIDTH, 1))

    def forward(self, x: Tensor, outlines: Tensor | None) -> Tensor:
        x, skips = self["coordconv"](x, outlines), []
        for level in range(_DEPTH, 0, -1):
            skips.append(self[f"b1_{level}"](x))
            x = self[f"b2_{level}"](F.avg_pool2d(x, 2))
        x = self["b2_plus_1"](x)
        for level in range(1, _DEPTH + 1):
            x = skips.pop() + F.interpolate(self[f"b3_{level}"](x), scale_factor=2)
        return x


class Landmarks(nn.ModuleDict):
    def __init__(self) -> None:
        stem = {"conv1": _Placed(nn.Conv2d(3 + 3, 64, 7, 2, padding=3)), "bn1": nn.BatchNorm2d(64)}
        super().__init__(stem)
        self.update({"conv2": _Block(64, 128), "conv3": _Block(128, 128), "conv4": _Block(128)})
        for n in range(_STACKS):
            self[f"m{n}"], self[f"top_m_{n}"] = _Hourglass(sees_outlines=n > 0), _Block()
            self[f"conv_last{n}"] = nn.Conv2d(_WIDTH, _WIDTH, 1)
            self[f"bn_end{n}"], self[f"l{n}"] = nn.BatchNorm2d(_WIDTH), nn.Conv2d(_WIDTH, _MAPS, 1)
        for n in range(_STACKS - 1):
            self[f"bl{n}"] = nn.Conv2d(_WIDTH, _WIDTH, 1)
            self[f"al{n}"] = nn.Conv2d(_MAPS, _WIDTH, 1)

    def forward(self, faces: Tensor) -> Tensor:
        """`(batch, 98, 64, 64)` heat maps, for RGB in [0, 1] at 256 px."""
        x = self["conv2"](self["bn1"](self["conv1"](faces)).relu())
        x, outlines = self["conv4"](self["conv3"](F.avg_pool2d(x, 2))), None
        for n in range(_STACKS):
            top = self[f"top_m_{n}"](self[f"m{n}"](x, outlines))
            top = self[f"bn_end{n}"](self[f"conv_last{n}"](top)).relu()
            maps = self[f"l{n}"](top)
            if n < _STACKS - 1:
                x, outlines = x + self[f"bl{n}"](top) + self[f"al{n}"](maps), maps[:, -1:]
        return maps[:, :-1]

    @torch.no_grad()
    def locate(self, face: np.ndarray) -> np.ndarray:
        """`(98, 2)` x and y, in the pixels of an aligned 8-bit RGB face."""
        batch = to_batch([cv2.resize(face, (_SIDE, _SIDE))]).to(next(self.parameters()).device)
        maps = self(batch)[0].cpu().numpy()
        return peaks(maps) * np.divide(face.shape[1::-1], maps.shape[-1])


def peaks(maps: np.ndarray) -> np.ndarray:
    """The middle of each map's highest cell, moved a quarter towards its higher neighbours."""
    which = np.arange(len(maps))
    y, x = np.unravel_index(maps.reshape(len(maps), -1).argmax(1), maps.shape[1:])
    padded = np.pad(maps, ((0, 0), (1, 1), (1, 1)), "edge")
    across = padded[which, y + 1, x + 2] - padded[which, y + 1, x]
    down = padded[which, y + 2, x + 1] - padded[which, y, x + 1]
    return np.stack([x, y], 1) + 0.5 + np.sign(np.stack([across, down], 1)) / 4


def load_landmarks(path: Path) -> Landmarks:
    return with_weights(Landmarks(), path, "the four-hourglass landmark network")
