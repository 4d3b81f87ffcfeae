"""The fixed filters that compact weights."""

import pytest
import torch
from torchvision.transforms.functional import gaussian_blur

from bfrffusion.models.compact import bands

FILTERS = [
    (bands.weighted_octaves, bands.OCTAVES),
    (bands.WeightedDerivatives(), bands.DERIVATIVES),
]


@pytest.mark.parametrize(("weighted", "count"), FILTERS)
def test_no_gains_change_a_flat_colour_even_at_its_edges(weighted, count):
    flat = torch.tensor([0.2, 0.5, 0.9]).view(1, 3, 1, 1).expand(1, 3, 32, 32)
    assert weighted(flat, 10 * torch.randn(1, count, 32, 32)).abs().max() < 1e-5


@pytest.mark.parametrize(("weighted", "count"), FILTERS)
def test_half_precision_does_not_round_the_picture(weighted, count):
    picture, gains = torch.rand(1, 3, 32, 32), torch.randn(1, count, 32, 32)
    with torch.autocast("cpu", torch.bfloat16):
        under_autocast = weighted(picture, gains)
    assert torch.equal(under_autocast, weighted(picture, gains))


def test_gains_of_minus_one_take_noise_out_and_leave_shapes():
    torch.manual_seed(0)
    shapes = gaussian_blur(torch.randn(1, 3, 128, 128), 81, 12)
    shapes /= shapes.std()
    noisy = shapes + torch.randn_like(shapes)
    cleaned = noisy + bands.weighted_octaves(noisy, -torch.ones(1, bands.OCTAVES, 128, 128))
    assert (cleaned - shapes).std() < 0.15


def test_the_first_derivative_moves_a_ramp_by_its_gain():
    ramp = torch.arange(32.0).expand(1, 3, 32, 32)
    gains = torch.zeros(1, bands.DERIVATIVES, 32, 32)
    gains[:, 0] = 0.5
    moved = ramp + bands.WeightedDerivatives()(ramp, gains)
    torch.testing.assert_close(moved[..., 2:-2], ramp[..., 2:-2] + 0.5)
