"""The detector's two networks. Both take 8-bit RGB, `(batch, height, width, 3)`."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bfrffusion.models.base import StoredModel, zeroed
from bfrffusion.models.detector.pyramid import GREY

STRIDE, FIRST_CELL = 8, 1.5
"""The proposer's cell N is centred on pixel FIRST_CELL + N * STRIDE."""
TYPICAL_SIZE = 24
"""The proposer finds faces within about an octave around this many pixels."""
FACE_SPAN, FACE_SIDE = 1.6, 64
CLOSE_UPS = (FACE_SPAN, FACE_SIDE), (4.5, 32)
"""The refiner's views of a face and of its surroundings: widths in face sizes, and in pixels."""


@dataclass(frozen=True)
class DetectorSettings:
    """Sizes of the networks."""

    proposer_width: int = 24
    refiner_width: int = 32

    def __post_init__(self) -> None:
        if min(self.proposer_width, self.refiner_width) < 2:
            raise ValueError("each width must be at least 2")

    @property
    def side(self) -> int:
        return FACE_SIDE


class Estimate(NamedTuple):
    """What a network says of a face, relative to where it looked. Points are complex."""

    logit: Tensor
    centre: Tensor
    log_size: Tensor
    direction: Tensor
    """The face's rightward unit vector, shortened by any doubt."""
    log_aspect: Tensor
    """Of its box's height to its width."""
    landmarks: Tensor
    """Five, or none from the proposer."""


def _estimate(outputs: Tensor) -> Estimate:
    """From `(..., channels)`."""
    outputs = outputs.float()
    points = torch.complex(outputs[..., 3::2], outputs[..., 4::2])
    logit, log_size, log_aspect = 4 * outputs[..., 0], outputs[..., 1], outputs[..., 2]
    return Estimate(logit, points[..., 0], log_size, points[..., 1], log_aspect, points[..., 2:])


def _convolution(inputs: int, outputs: int, kernel: int, stride: int, padding: int) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, padding)
    nn.init.kaiming_normal_(layer.weight)
    return nn.Sequential(layer, nn.ReLU(inplace=True))


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = _convolution(width, width, 3, 1, 1)
        self.second = zeroed(nn.Conv2d(width, width, 3, padding=1))

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x)).add_(x)


class Proposer(nn.Sequential):
    """Says for each cell of a picture whether a face of about `TYPICAL_SIZE` is centred there."""

    def __init__(self, width: int) -> None:
        head = zeroed(nn.Conv2d(2 * width, 7, 1))
        head.get_parameter("bias").data[0] = -1  # nearly all cells show no face
        super().__init__(
            _convolution(3, width, 6, 4, 1),
            _convolution(width, width, 3, 1, 1),
            _convolution(width, 2 * width, 3, 2, 1),
            Residual(2 * width),
            _convolution(2 * width, 2 * width, 1, 1, 0),
            head,
        )

    def forward(self, pixels: Tensor) -> Estimate:
        x = pixels.permute(0, 3, 1, 2).float().sub_(GREY).div_(64)
        return _estimate(super().forward(x).permute(0, 2, 3, 1))


def _standardised(pixels: Tensor) -> Tensor:
    """So that a dark or faded face counts as much as a bright one."""
    return F.layer_norm(pixels.float(), pixels.shape[1:], eps=25).permute(0, 3, 1, 2)


class Refiner(nn.Module):
    """Checks and measures one face, from a close-up and from a coarse view of its surroundings."""

    def __init__(self, width: int) -> None:
        super().__init__()
        half, hidden = width // 2, 6 * width
        self.face = nn.Sequential(
            _convolution(3, half, 4, 2, 1),
            _convolution(half, width, 3, 2, 1),
            _convolution(width, width, 3, 1, 1),
            _convolution(width, 2 * width, 3, 2, 1),
            Residual(2 * width),
            _convolution(2 * width, 3 * width, 3, 2, 1),
            Residual(3 * width),
            nn.Conv2d(3 * width, hidden, 4),
        )
        self.context = nn.Sequential(
            _convolution(3, half, 4, 2, 1),
            _convolution(half, width, 3, 2, 1),
            _convolution(width, 3 * half, 3, 2, 1),
            Residual(3 * half),
            nn.Conv2d(3 * half, hidden, 4),
        )
        self.head = nn.Sequential(
            nn.SiLU(), nn.Linear(hidden, hidden), nn.SiLU(), zeroed(nn.Linear(hidden, 17))
        )

    def forward(self, faces: Tensor, contexts: Tensor) -> Estimate:
        features = self.face(_standardised(faces)) + self.context(_standardised(contexts))
        return _estimate(self.head(features.flatten(1)))


class Detector(StoredModel):
    """Holds both networks, which `search.find_faces` runs."""

    kind = "detector"
    settings: DetectorSettings

    def __init__(self, settings: DetectorSettings) -> None:
        super().__init__()
        self.settings = settings
        self.proposer = Proposer(settings.proposer_width)
        self.refiner = Refiner(settings.refiner_width)
