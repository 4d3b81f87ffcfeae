"""The compact network, and what its bundled weights achieve."""

import cv2
import numpy as np
import pytest
import torch
from helpers import CPU, awakened, psnr

from bfrffusion.data.degradation import degrade
from bfrffusion.data.marks import halftone
from bfrffusion.devices import fast_dtype
from bfrffusion.media.reading import read_face
from bfrffusion.media.tensors import to_batch
from bfrffusion.models.compact.network import Compact, CompactSettings
from bfrffusion.models.loading import load_model
from bfrffusion.models.outside.perceptual import Perceptual
from bfrffusion.options import Sampling
from bfrffusion.repair.halftone import descreened_face


@pytest.fixture(scope="module")
def faces(astronaut):
    return to_batch([degrade(astronaut, "paper", np.random.default_rng(seed)) for seed in (0, 1)])


@pytest.fixture(scope="module")
def validation(shared):
    folders = (sorted((shared / "faces/val" / name).iterdir()) for name in ("lq", "hq"))
    return [(read_face(lq, 512), read_face(hq, 512)) for lq, hq in zip(*folders, strict=True)]


def restored(restorer, face):
    return np.asarray(restorer.restore(face, aligned=True).image)


def test_a_face_depends_on_the_seed_but_not_on_its_batch(faces):
    model = load_model("compact").place(CPU, torch.float32)
    together = model.restore(faces, Sampling())
    torch.testing.assert_close(
        together[1:], model.restore(faces[1:], Sampling()), atol=1e-4, rtol=0
    )
    assert not torch.equal(together, model.restore(faces, Sampling(seed=1)))


@pytest.fixture
def small():
    torch.manual_seed(0)
    return awakened(Compact(CompactSettings(side=64, widths=(8, 8, 8))))


def test_a_mirrored_face_gives_the_mirrored_result(small):
    face, noise = torch.rand(1, 3, 64, 64), torch.randn(1, *small.noise_shape)
    mirrored = face.flip(3), noise.flip(3)
    assert (small.estimate(*mirrored).flip(3) - small.estimate(face, noise)).abs().max() > 1e-3
    torch.testing.assert_close(small(*mirrored).flip(3), small(face, noise))


def test_one_view_gives_the_whole_gradient_over_a_face_and_its_mirror_image(small):
    (face, clean), noise = torch.rand(2, 1, 3, 64, 64), torch.randn(1, *small.noise_shape)
    faces, targets, noises = (torch.cat([x, x.flip(3)]) for x in (face, clean, noise))
    direct, mirrored = small.estimate(faces, noises).split(1)
    errors = small(faces, noises) - targets, (direct + mirrored.flip(3)) / 2 - clean
    ours, whole = (torch.autograd.grad(e.square().sum(), small.stem.weight) for e in errors)
    torch.testing.assert_close(ours, whole, rtol=1e-3, atol=1e-5)


def test_both_views_compile_into_one_graph(small, compiled_graphs):
    face = torch.rand(1, 3, 64, 64)
    eager = small.restore(face, Sampling())
    small.compile_pass()
    torch.testing.assert_close(small.restore(face, Sampling()), eager)
    assert len(compiled_graphs) == 1


@pytest.mark.parametrize("device", ["cpu", "cuda", "mps"])
@pytest.mark.slow
def test_half_precision_changes_nothing_visible(faces, device):
    if not getattr(torch, device).is_available():
        pytest.skip(f"needs {device}")
    place = torch.device(device)
    half = load_model("compact").place(
        place, torch.bfloat16 if device == "cpu" else fast_dtype(place)
    )
    exact = load_model("compact").place(CPU, torch.float32).restore(faces[:1], Sampling())
    assert 48 < psnr(255 * half.restore(faces[:1].to(place), Sampling()).cpu(), 255 * exact) < 100


def test_no_weights_can_draw_a_grid_on_a_flat_area():
    model = awakened(Compact(CompactSettings(widths=(8, 8, 8)))).requires_grad_(False)
    model.position.zero_()
    middle = model(torch.full((1, 3, 512, 512), 0.5), torch.zeros(1, 16, 128, 128))[
        ..., 240:272, 240:272
    ]
    assert (middle - 0.5).abs().max() > 1e-4
    assert middle.std((2, 3)).max() < 1e-6


@pytest.mark.slow
def test_the_validation_faces_gain_in_psnr(restorer, validation):
    assert np.mean([psnr(lq, hq) for lq, hq in validation]) == pytest.approx(24.73, abs=0.01)
    assert np.mean([psnr(restored(restorer, lq), hq) for lq, hq in validation]) >= 24.73 + 0.85


@pytest.mark.full
@torch.inference_mode()
def test_the_validation_faces_gain_in_lpips(restorer, validation):
    lpips = Perceptual()
    pairs = ((restored(restorer, lq), hq) for lq, hq in validation)
    assert np.mean([float(lpips(*to_batch(pair).split(1))) for pair in pairs]) <= 0.39


@pytest.mark.slow
def test_clean_faces_come_to_no_harm(restorer, validation):
    assert min(psnr(restored(restorer, hq), hq) for _, hq in validation[:10]) > 40


@pytest.mark.parametrize("damage", ["mild", "severe"])
@pytest.mark.slow
def test_other_damage_gains_in_psnr(restorer, validation, damage):
    rng = np.random.default_rng(0)
    pairs = [(degrade(hq, damage, rng), hq) for _, hq in validation[:10]]
    assert np.mean([psnr(restored(restorer, lq), hq) - psnr(lq, hq) for lq, hq in pairs]) > 0.3


@pytest.mark.parametrize("pitch", [4, 7, 10])
def test_a_halftoned_face_loses_its_screen_and_keeps_its_tones(restorer, portrait, pitch):
    face = cv2.resize(portrait, (512, 512))
    printed = halftone(face, pitch, np.random.default_rng(pitch))
    result = restored(restorer, printed)
    assert psnr(result, face) > psnr(printed, face) + 12
    assert result.mean() == pytest.approx(face.mean(), abs=3)


def test_only_dots_are_taken_for_a_screen(astronaut):
    stripes = astronaut * (0.8 + 0.2 * np.cos(np.arange(512))[:, None])
    grain = astronaut + np.random.default_rng(0).normal(0, 40, (512, 512, 1))
    faces = [face.clip(0, 255).astype(np.uint8) for face in (astronaut, stripes, grain)]
    assert all(descreened_face(face) is face for face in faces)


def test_text_over_a_damaged_face_stays_intact(restorer, validation):
    ink = np.zeros((512, 512), np.uint8)
    cv2.putText(ink, "PROOF 1987", (60, 320), cv2.FONT_HERSHEY_SIMPLEX, 2, 255, 5)
    near = cv2.dilate(ink, np.ones((5, 5))) > 0
    lettered = np.maximum(validation[0][0], ink[..., None])
    assert psnr(restored(restorer, lettered)[near], lettered[near]) > 29
