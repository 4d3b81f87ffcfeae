"""`compact`: a U-Net that is told how damaged its input is."""

from contextlib import nullcontext
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bfrffusion.models.base import FaceModel, starting_noise, zeroed
from bfrffusion.models.compact import bands
from bfrffusion.models.outside.fast_layers import use_fast_layers
from bfrffusion.options import Sampling
from bfrffusion.progress import Progress

CELL = 4  # the network's finest level has one position for each CELL x CELL pixels
_POSITION_LEVEL = 2
_NOISE_CHANNELS = 16
_DAMAGE_OCTAVES = 5
_PERIODIC_SPAN = 7  # cells


@dataclass(frozen=True)
class CompactSettings:
    """Sizes of the network. The defaults are those of a file that names none."""

    side: int = 512
    widths: tuple[int, ...] = (48, 96, 160, 224)
    damage_width: int = 64
    both_views: bool = True
    """Average with a pass over the mirror image, which lowers the error and blurs texture."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "widths", tuple(self.widths))  # JSON gives a list
        if len(self.widths) <= _POSITION_LEVEL or min(*self.widths, self.damage_width) < 1:
            raise ValueError("widths needs three or more levels, and every width must be positive")
        if self.side < 64 or self.side % self.stride:
            raise ValueError(f"side must be a multiple of {self.stride}, and at least 64")

    @property
    def stride(self) -> int:
        """Pixels for each position of the coarsest level."""
        return CELL << (len(self.widths) - 1)


BUNDLED = CompactSettings(both_views=False)


def _enlarge(x: Tensor, factor: int) -> Tensor:
    return F.interpolate(x, scale_factor=factor, mode="bilinear")


def roughness(faces: Tensor) -> Tensor:
    """How much fine structure each octave holds, `(batch, 4 * octaves)`, on a scale near one.

    Blur, noise and enlargement each leave their own profile, which no single patch shows.
    """
    grey = faces.mean(1, keepdim=True)
    measures = []
    for _ in range(_DAMAGE_OCTAVES):
        across = grey[..., 1:-1, :-2] + grey[..., 1:-1, 2:] - 2 * grey[..., 1:-1, 1:-1]
        down = grey[..., :-2, 1:-1] + grey[..., 2:, 1:-1] - 2 * grey[..., 1:-1, 1:-1]
        checkered = across[..., :-1, :] - across[..., 1:, :]
        # Edges rule the mean square, whereas noise rules the mean root.
        for change in ((across + down).abs().flatten(1), checkered.abs().flatten(1)):
            measures += [change.square().mean(1).sqrt(), change.sqrt().mean(1).square()]
        grey = F.avg_pool2d(grey, 2)
    return torch.log(torch.stack(measures, 1) + 3e-4) + 4.3


def _log_strengths(features: Tensor) -> Tensor:
    return torch.log(features.detach().abs().mean((2, 3)) + 1e-2)


class Block(nn.Module):
    """A residual block whose inner features are modulated by the damage, and gated by the place."""

    def __init__(self, width: int, damage_width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.modulation = zeroed(nn.Linear(damage_width, 2 * width))
        self.gate = zeroed(nn.Conv2d(width, width, 1))
        self.second = zeroed(nn.Conv2d(width, width, 3, padding=1))

    def forward(self, x: Tensor, damage: Tensor) -> Tensor:
        scale, shift = self.modulation(damage)[..., None, None].chunk(2, 1)
        inner = F.silu(torch.addcmul(shift, self.first(x), 1 + scale))
        gate = self.gate(x).mul_(2).sigmoid_()  # doubled, this is 1 + tanh, at a tenth of the cost
        return x + self.second((inner * gate).mul_(2))


class Compact(FaceModel):
    """Adds a predicted correction to the damaged face."""

    kind = "compact"
    settings: CompactSettings

    def __init__(self, settings: CompactSettings) -> None:
        super().__init__()
        self.settings = settings
        self._convolution_dtype = torch.float32
        widths, damage = settings.widths, settings.damage_width
        self.damage = nn.Sequential(
            nn.Linear(4 * _DAMAGE_OCTAVES, damage), nn.SiLU(), nn.Linear(damage, damage), nn.SiLU()
        )
        self.stem = nn.Conv2d(3 * (2 + CELL**2), widths[0], 3, padding=1)
        cells = settings.side // (CELL << _POSITION_LEVEL)
        self.position = nn.Parameter(torch.zeros(1, widths[_POSITION_LEVEL], cells, cells))
        self.encoder = nn.ModuleList(Block(width, damage) for width in widths)
        self.down = nn.ModuleList(nn.Conv2d(a, b, 2, stride=2) for a, b in pairwise(widths))
        self.mirror = zeroed(nn.Conv2d(widths[_POSITION_LEVEL], widths[_POSITION_LEVEL], 1))
        self.survey = zeroed(nn.Linear(sum(widths), damage))
        self.middle = Block(widths[-1], damage)
        self.up = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairwise(widths))
        self.decoder = nn.ModuleList(Block(w, damage) for w in widths[:-1] for _ in range(2))
        self.noise = zeroed(nn.Conv2d(_NOISE_CHANNELS, widths[0], 1, bias=False))
        self.gain = zeroed(nn.Linear(damage, widths[0]))
        self.head = zeroed(nn.Conv2d(widths[0], 3 * (1 + CELL**2), 3, padding=1, bias=False))
        self.octaves = zeroed(nn.Conv2d(widths[0], bands.OCTAVES, 1))
        self.derivatives = zeroed(nn.Conv2d(widths[0], bands.DERIVATIVES, 1))
        self.weighted_derivatives = bands.WeightedDerivatives()

    @property
    def noise_shape(self) -> tuple[int, int, int]:
        """The noise that one face needs."""
        return _NOISE_CHANNELS, self.side // CELL, self.side // CELL

    def finest_layers(self) -> nn.Module:
        """The decoder's last two levels and its outputs, which draw the texture."""
        outputs = self.noise, self.gain, self.head, self.octaves, self.derivatives
        return nn.ModuleList([*self.decoder[:4], self.up[0], *outputs])

    def place(self, device: torch.device, dtype: torch.dtype) -> Self:
        # The weights stay float32: only convolutions may round, never the picture itself.
        self._convolution_dtype = dtype
        self.to(device, torch.float32, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if device.type == "cpu" and dtype == torch.float32:
            use_fast_layers(self)
        return self

    def _restore(self, faces: Tensor, sampling: Sampling, progress: Progress) -> Tensor:
        noise = starting_noise(self.noise_shape, sampling.seed).to(faces.device)
        dtype = self._convolution_dtype
        with torch.autocast(faces.device.type, dtype) if dtype != torch.float32 else nullcontext():
            restored = self(faces.contiguous(memory_format=torch.channels_last), noise)
        progress(1)
        return restored

    def forward(self, faces: Tensor, noise: Tensor) -> Tensor:
        """Restore `(batch, 3, side, side)` faces, given noise of `noise_shape`."""
        direct = self.estimate(faces, noise)
        if not self.settings.both_views:
            return direct
        # Training shows every face both ways round, so one view's gradient stands for both.
        with torch.no_grad():
            mirrored = self.estimate(faces.flip(3), noise.flip(3)).flip(3)
        return (direct + mirrored) / 2

    def estimate(self, faces: Tensor, noise: Tensor) -> Tensor:
        """One pass of the network."""
        damage = self.damage(roughness(faces))
        x = self.stem(self._split(faces))
        skips = []
        for level, block in enumerate(self.encoder):
            if level == _POSITION_LEVEL:
                x = x + self.position.to(x.dtype)
            x = block(x, damage)
            if level == _POSITION_LEVEL:
                x = x + self.mirror(x).flip(3)
            skips.append(x)
            if level < len(self.down):
                x = self.down[level](x)
        damage = damage + self.survey(torch.cat([_log_strengths(each) for each in skips], 1))
        x = self.middle(x, damage)
        for level in reversed(range(len(self.up))):
            x = _enlarge(self.up[level](x), 2) + skips[level]
            if level == 0:
                x = x + self.noise(noise)
            x = self.decoder[2 * level + 1](self.decoder[2 * level](x, damage), damage)
        x = x * (1 + self.gain(damage)[..., None, None])
        octaves, derivatives = (
            _enlarge(gains(x).float(), CELL) for gains in (self.octaves, self.derivatives)
        )
        faces = faces.contiguous()  # with three channels, planes are faster
        faces = faces + bands.weighted_octaves(faces, octaves) + self._join(self.head(x).float())
        return faces + self.weighted_derivatives(faces, derivatives)

    @staticmethod
    def _split(faces: Tensor) -> Tensor:
        """Colour, coarse detail and fine detail for each cell, each brought near unit size."""
        colour = F.avg_pool2d(faces, CELL)
        coarse = colour - _enlarge(F.avg_pool2d(colour, 2), 2)
        fine = F.pixel_unshuffle(faces - _enlarge(colour, CELL), CELL)
        return torch.cat([2 * colour - 1, 16 * coarse, 24 * fine], 1)

    @staticmethod
    def _join(cells: Tensor) -> Tensor:
        """Pixels from cells. Detail that repeats from cell to cell is a grid, so it is removed."""
        colour, fine = cells[:, :3], cells[:, 3:].contiguous(memory_format=torch.channels_last)
        periodic = fine
        for kernel in ((1, _PERIODIC_SPAN), (_PERIODIC_SPAN, 1)):
            padding = (kernel[0] // 2, kernel[1] // 2)
            periodic = F.avg_pool2d(periodic, kernel, 1, padding, count_include_pad=False)
        return (_enlarge(colour, CELL) + F.pixel_shuffle(fine - periodic, CELL)) / 16
