import io

import numpy as np
import pytest
import torch
from helpers import psnr
from PIL import Image
from scipy.ndimage import gaussian_filter

from bfrffusion.data.degradation import PRESETS, Damage
from bfrffusion.data.pairs import DegradedFaces


def bilinear(pixels, side):
    batch = torch.tensor(pixels, dtype=torch.float32).permute(2, 0, 1)[None]
    return torch.nn.functional.interpolate(batch, side, mode="bilinear")[0].permute(1, 2, 0).numpy()


def test_eq_15_agrees_with_other_libraries(astronaut):
    blurred = gaussian_filter(astronaut.astype(float), (1.2, 1.2, 0), mode="mirror", radius=20)
    noise = 8 * np.random.default_rng(0).standard_normal((128, 128, 3), dtype=np.float32)
    small = (bilinear(blurred, 128) + noise).round().clip(0, 255).astype(np.uint8)
    Image.fromarray(small).save(jpeg := io.BytesIO(), "JPEG", quality=70)
    expected = bilinear(np.asarray(Image.open(jpeg)), 512)
    ours = Damage(sigma=1.2, scale=4, noise=8, quality=70).apply(
        astronaut, np.random.default_rng(0)
    )
    assert psnr(ours, expected) > 50


@pytest.mark.parametrize(
    ("name", "ranges"),
    [
        ("paper", [(0.2, 10), (1, 8), (0, 15), (60, 100)]),
        ("mild", [(0.2, 1.5), (1, 2), (0, 5), (70, 95)]),
        ("severe", [(6, 15), (8, 16), (5, 20), (30, 70)]),
    ],
)
def test_presets_span_their_ranges(name, ranges):
    rng = np.random.default_rng(0)
    draws = np.array(
        [
            (d.sigma, d.scale, d.noise, d.quality)
            for d in (PRESETS[name].draw(rng) for _ in range(2000))
        ]
    )
    np.testing.assert_allclose(np.stack([draws.min(0), draws.max(0)], 1), ranges, atol=0.05)


def test_grain_is_grey_and_sharpening_steepens_edges():
    edge = np.full((64, 64, 3), 100, np.uint8)
    edge[:, 32:] = 150
    plain = {"sigma": 0.2, "scale": 1, "noise": 0, "quality": 100}
    grain = Damage(**plain, grain=5).apply(edge, np.random.default_rng(0)) - edge.astype(float)
    assert grain.std() == pytest.approx(5, abs=0.3)
    assert np.ptp(grain, axis=2).max() <= 1
    sharpened = Damage(**plain, sharpening=0.8).apply(edge, np.random.default_rng(0))
    assert sharpened[:, 31].max() < 95 < 155 < sharpened[:, 32].min()


def test_aged_and_misaligned_pairs_still_match(tmp_path, portrait):
    Image.fromarray(portrait).save(file := tmp_path / "face.png")
    moved = DegradedFaces([file], 256, {"clean": 1}, monochrome=1, misaligned=1)[range(4)]
    assert torch.equal(moved.damaged, moved.clean)
    assert len({face.numpy().tobytes() for face in moved.clean}) == 4
    assert (moved.clean.diff(dim=1) <= 0).all()  # grey or sepia: red, green, blue never rise


@pytest.fixture
def files(tmp_path):
    for level in range(5):
        Image.new("RGB", (32, 32), (50 * level, 90, 20)).save(tmp_path / f"{level}.png")
    return sorted(tmp_path.iterdir())


def test_a_sample_depends_on_its_number_and_seed_alone(files):
    samples = DegradedFaces(files, 64, {"paper": 1, "severe": 1}, monochrome=0.5)
    together, alone = samples[range(8)], samples[[6]]
    assert torch.equal(together.damaged[6:7], alone.damaged)
    assert [together.seeds[6]] == alone.seeds
    assert len(set(together.seeds)) == 8
    assert DegradedFaces(files, 64, {"paper": 1}, seed=1)[[6]].seeds != alone.seeds


def test_each_epoch_shows_every_face_once_in_a_new_order(files):
    batch = DegradedFaces(files, 32, {"clean": 1, "paper": 0})[range(10)]
    first, second = (batch.clean[:, 0, 0, 0] * 255 / 50).round().view(2, 5).tolist()
    assert sorted(first) == sorted(second) == [0, 1, 2, 3, 4]
    assert first != second
    assert torch.equal(batch.damaged, batch.clean)
