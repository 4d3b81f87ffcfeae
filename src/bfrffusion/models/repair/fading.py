"""A network that tells from a picture's statistics how far each of its dyes has faded."""

import torch
from torch import Tensor, nn

from bfrffusion.models.base import zeroed

_SHARES = 0, 0.003, 0.01, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97, 0.99, 0.997, 1
_BANDS = 8  # of brightness, each with its own mean colour
_WIDTH = 192


def _statistics(rgb: Tensor) -> Tensor:
    """None of them says what the picture shows, so a small set is not learnt by heart."""
    pixels = rgb.flatten(2)
    grey = pixels.mean(1, keepdim=True)
    ranks = [round(share * (pixels.shape[2] - 1)) for share in _SHARES]
    levels = pixels.sort().values[..., ranks]
    middle = levels.mean(1, keepdim=True)
    bands = (pixels - grey).gather(2, grey.argsort().expand_as(pixels)).unflatten(2, (_BANDS, -1))
    # The edges of a scene are grey on average, even where its surfaces are not.
    edges = (rgb.diff(dim=2)[..., 1:].abs() + rgb.diff(dim=3)[..., 1:, :].abs()).flatten(2)
    contrasts = torch.stack([edges.mean(2), edges.square().mean(2).sqrt(), pixels.std(2)], 2)
    contrasts = (contrasts + 1e-3).log()
    parts = [
        4 * middle - 2,
        12 * (levels - middle),
        12 * bands.mean(3),
        20 * bands.std(3),
        contrasts.mean(1) + 2.5,
        6 * (contrasts - contrasts.mean(1, keepdim=True)),
    ]
    return torch.cat([part.flatten(1) for part in parts], 1)


def unfaded(rgb: Tensor, levels: Tensor) -> Tensor:
    """`levels` is `(batch, 3, 3)`: each channel's black point, white point and gamma."""
    black, white, gamma = levels[..., None, None].unbind(1)
    stretched = (rgb - black) / (white - black).clamp_min(0.1)
    # Below black it goes on straight, so that training can pull a wrong black point back.
    return stretched.clamp(1e-4, 2) ** gamma + stretched.clamp_max(0)


class Fading(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        inputs = 4 * len(_SHARES) + 6 * _BANDS + 12
        hidden = nn.Linear(inputs, _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, _WIDTH), nn.SiLU()
        self.layers = nn.Sequential(*hidden, zeroed(nn.Linear(_WIDTH, 10)))

    def forward(self, thumbnails: Tensor) -> tuple[Tensor, Tensor]:
        """The levels that would undo fading, and the logit of there being any."""
        with torch.autocast(thumbnails.device.type, enabled=False):
            outputs = self.layers(_statistics(thumbnails))
        black, white, gamma = (outputs[:, 1:] / 5).unflatten(1, (3, 3)).unbind(1)
        return torch.stack([black, 1 + white, (2 * gamma).exp()], 1), 3 * outputs[:, 0]
