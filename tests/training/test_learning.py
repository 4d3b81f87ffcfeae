"""The parts of compact's training that decide how much a step teaches."""

import copy

import pytest
import torch
from torch import nn

from bfrffusion.faces.geometry import TEMPLATE
from bfrffusion.training.discriminators import Balance
from bfrffusion.training.smoothing import smooth_gradients
from bfrffusion.training.soap import Soap
from bfrffusion.training.views import views_of


def error_after_fitting(layer, optimizer, inputs, wanted):
    for step in range(200):
        optimizer.param_groups[0]["lr"] = 0.1 * (1 - step / 200)
        error = (layer(inputs) - wanted).square().mean()
        error.backward()
        optimizer.step()
        optimizer.zero_grad()
    return error.item()


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("kernel", [1, 3])
def test_soap_fits_correlated_inputs_far_better_than_adam(kernel, layout):
    torch.manual_seed(0)
    mixing = torch.linalg.qr(torch.randn(12, 12)).Q * torch.logspace(0, -2, 12)
    inputs = torch.einsum("ij,bjyx->biyx", mixing, torch.randn(8, 12, 8, 8))
    wanted = torch.conv2d(inputs, torch.randn(5, 12, kernel, kernel))
    ours = nn.Conv2d(12, 5, kernel, bias=False).to(memory_format=layout)
    adams = copy.deepcopy(ours)
    soap = error_after_fitting(ours, Soap(ours.parameters(), 0.1, 0), inputs, wanted)
    adam = error_after_fitting(adams, torch.optim.Adam(adams.parameters()), inputs, wanted)
    assert soap < adam / 5


def test_soap_moves_layers_of_one_shape_as_it_would_each_alone():
    torch.manual_seed(0)
    together = [nn.Parameter(torch.randn(4, 3, 3, 3)) for _ in range(2)]
    apart = copy.deepcopy(together)
    optimizers = [Soap(weights, 0.1, 0.1) for weights in (together, apart[:1], apart[1:])]
    for gradients in torch.randn(5, 2, 4, 3, 3, 3):
        for weight, gradient in zip(together + apart, [*gradients] * 2, strict=True):
            weight.grad = gradient.clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(together, apart, atol=1e-3, rtol=0)


def test_soap_only_decays_a_weight_whose_gradient_is_zero():
    weight = nn.Parameter(torch.ones(3, 4))
    weight.grad = torch.zeros(3, 4)
    Soap([weight], lr=0.5, weight_decay=0.2).step()
    torch.testing.assert_close(weight.detach(), torch.full((3, 4), 0.9))


@pytest.mark.parametrize("side", [32, 35])
def test_smoothing_keeps_values_and_steadies_gradients(side):
    torch.manual_seed(0)
    stages = [(nn.Conv2d(8, 8, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)) for _ in range(3)]
    exact = nn.Sequential(*(nn.Sequential(*stage) for stage in stages)).requires_grad_(False)
    smooth = copy.deepcopy(exact)
    smooth_gradients(smooth)
    twins = (torch.randn(1, 8, side, side) + 0.3 * torch.randn(2, 8, side, side)).requires_grad_()
    assert torch.equal(smooth(twins), exact(twins))
    assert torch.equal(smooth(twins.detach()), exact(twins))

    true, smoothed = (
        torch.autograd.grad(network(twins).sum(), twins)[0].flatten(1)
        for network in (exact, smooth)
    )
    likeness = nn.CosineSimilarity(0)
    assert likeness(*smoothed) > likeness(*true) + 0.2
    assert likeness(smoothed[0], true[0]) > 0.3


def generators(count):
    return [torch.Generator().manual_seed(n) for n in range(count)]


def test_patches_often_reach_each_edge_of_the_face_and_lie_on_no_grid():
    corners = views_of(512, 256)["patches"].corners(512, generators(500)).flatten(0, 1)
    assert (corners.min(), corners.max()) == (0, 256)
    assert min(near.float().mean(0).min() for near in (corners < 16, corners > 240)) > 0.08
    assert (corners % 16).flatten().bincount().max() < 1.5 * corners.numel() / 16
    assert not views_of(64, 64)["patches"].corners(64, generators(3)).any()


def test_both_eyes_are_shown_as_left_ones():
    face, eyes = torch.zeros(1, 3, 512, 512), views_of(512, 128)["eyes"]
    for (x, y), outwards in zip(TEMPLATE[:2].round().astype(int), (-30, 30), strict=True):
        face[..., y, x + outwards] = 1
    crops = eyes.cut(face.expand(50, -1, -1, -1), eyes.corners(512, generators(50)))
    places = crops[:, 0].nonzero()[:, 1:].float().view(50, 2, 2).mean(0)
    torch.testing.assert_close(places, torch.tensor([[48.0, 26]] * 2), atol=2.5, rtol=0)


@pytest.mark.parametrize("scale", [1e-6, 1e3])
def test_an_adversarial_gradient_has_the_set_length_for_each_crop(scale):
    x, (first, second) = torch.zeros(2, 3, 4, 4, requires_grad=True), torch.randn(2, 2, 3, 4, 4)
    forks = Balance.apply(x, torch.tensor([0.5, 2]))
    push = (torch.autograd.grad(forks, x, (first, scale * second))[0] - first).flatten(1)
    assert (push.norm(dim=1) / first.flatten(1).norm(dim=1)).tolist() == pytest.approx([0.5, 2])
    assert torch.cosine_similarity(push, second.flatten(1)).min() > 0.999
