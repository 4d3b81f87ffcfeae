import io

import numpy as np
import pytest
import torch
from helpers import largest_difference, psnr
from PIL import Image
from scipy.ndimage import gaussian_filter
from torch.nn.functional import avg_pool2d

from bfrffusion.data.degradation import PRESETS, Damage
from bfrffusion.data.marks import halftone
from bfrffusion.data.pairs import FacePairs
from bfrffusion.data.skin import balanced_by_tone, skin_tone
from bfrffusion.data.split import Example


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
        ("released", [(0.1, 10), (0.8, 8), (0, 20), (60, 100)]),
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


def test_half_of_the_released_blurs_lie_at_an_angle():
    rng = np.random.default_rng(0)
    skewed = [PRESETS["released"].draw(rng).cross_sigma is not None for _ in range(1000)]
    assert np.mean(skewed) == pytest.approx(0.5, abs=0.05)
    dot = np.zeros((65, 65, 3), np.uint8)
    dot[31:34, 31:34] = 255
    damage = Damage(sigma=4, cross_sigma=1, angle=np.pi / 4, scale=1, noise=0, quality=100)
    weights = damage.apply(dot, rng)[..., 1].ravel()
    variances, axes = np.linalg.eigh(np.cov(np.indices((65, 65)).reshape(2, -1), aweights=weights))
    assert variances - 2 / 3 == pytest.approx([1, 16], rel=0.15)  # less the dot's own
    assert axes[0, 1] == pytest.approx(axes[1, 1], abs=0.02)


def test_a_reduced_model_sees_the_damage_of_a_full_sized_face(tmp_path, astronaut):
    Image.fromarray(astronaut).save(file := tmp_path / "face.png")
    full, small = (
        FacePairs([Example(file)], side, {"paper": 1})[[0]].on("cpu") for side in (512, 64)
    )
    torch.testing.assert_close(small.input, avg_pool2d(full.input, 8), atol=0.003, rtol=0)


def test_ready_pairs_are_resized_and_flipped_together(tmp_path, portrait):
    Image.fromarray(portrait).save(clean := tmp_path / "clean.png")
    Image.fromarray(255 - portrait).resize((128, 128)).save(damaged := tmp_path / "damaged.png")
    batch = FacePairs([Example(clean, damaged)], 32, {"severe": 1})[range(6)].on("cpu")
    torch.testing.assert_close(batch.input, 1 - batch.target, atol=0.02, rtol=0)
    assert len({face.numpy().tobytes() for face in batch.target}) == 2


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
    moved = FacePairs([Example(file)], 256, {"clean": 1}, {"monochrome": 1, "misaligned": 1})[
        range(4)
    ].on("cpu")
    assert torch.equal(moved.input, moved.target)
    assert len({face.numpy().tobytes() for face in moved.target}) == 4
    assert (moved.target.diff(dim=1) <= 0).all()  # grey or sepia: red, green, blue never rise


@pytest.fixture
def files(tmp_path):
    for level in range(5):
        Image.new("RGB", (32, 32), (50 * level, 90, 20)).save(tmp_path / f"{level}.png")
    return [Example(file) for file in sorted(tmp_path.iterdir())]


def test_a_sample_depends_on_its_number_and_seed_alone(files):
    samples = FacePairs(files, 64, {"paper": 1, "severe": 1}, {"monochrome": 0.5})
    together, alone = samples[range(8)], samples[[6]]
    assert torch.equal(together.input[6:7], alone.input)
    assert [together.seeds[6]] == alone.seeds
    assert len(set(together.seeds)) == 8
    assert FacePairs(files, 64, {"paper": 1}, seed=1)[[6]].seeds != alone.seeds


def test_each_epoch_shows_every_face_once_in_a_new_order(files):
    batch = FacePairs(files, 32, {"clean": 1, "paper": 0})[range(10)].on("cpu")
    first, second = (batch.target[:, 0, 0, 0] * 255 / 50).round().view(2, 5).tolist()
    assert sorted(first) == sorted(second) == [0, 1, 2, 3, 4]
    assert first != second
    assert torch.equal(batch.input, batch.target)


def test_motion_blur_is_a_streak():
    dot = np.zeros((65, 65, 3), np.uint8)
    dot[31:34, 31:34] = 255
    damage = Damage(sigma=0.5, motion=20, angle=np.pi / 2, scale=1, noise=0, quality=100)
    bright = damage.apply(dot, np.random.default_rng(0))[..., 1] > 15
    assert (bright.any(1).sum(), bright.any(0).sum()) == pytest.approx((22, 3), abs=2)


def test_reposting_varies_the_kernels_and_compresses_twice(portrait):
    rng = np.random.default_rng(0)
    assert len({PRESETS["reposted"].draw(rng).enlarge for _ in range(60)}) == 5
    once, twice = (Damage(0.2, 1, 0, 90, second_quality=q).apply(portrait, rng) for q in (0, 30))
    assert 30 < psnr(twice, portrait) < psnr(once, portrait) - 3


@pytest.mark.parametrize("variation", ["cut_off", "lettered", "faded"])
def test_a_variation_is_done_alike_to_both_faces(tmp_path, portrait, variation):
    Image.fromarray(portrait).save(file := tmp_path / "face.png")
    plain, varied = (
        FacePairs([Example(file)], 512, {"clean": 1}, {variation: share})[[0]] for share in (0, 1)
    )
    assert torch.equal(varied.input, varied.target)
    assert largest_difference(varied.target, plain.target) > 20


def test_a_scratch_is_on_the_input_alone(tmp_path):
    Image.new("RGB", (512, 512), (120, 120, 120)).save(file := tmp_path / "face.png")
    batch = FacePairs([Example(file)], 512, {"clean": 1}, {"scratched": 1})[range(4)]
    assert (batch.target == 120).all()
    marked = ((batch.input.int() - 120).abs() > 10).float().mean((1, 2, 3))
    assert 0.001 < marked.min() < marked.max() < 0.2


def test_a_copy_adds_damage_but_never_to_a_clean_face(tmp_path, astronaut):
    Image.fromarray(astronaut).save(file := tmp_path / "face.png")

    def errors(kind, copied):
        batch = FacePairs([Example(file)], 512, {kind: 1}, {"copied": copied})[range(6)]
        assert np.array_equal(batch.target[0].sum(1), astronaut.sum(1))  # mirrored or not
        return (batch.input.float() - batch.target).square().mean()

    assert errors("clean", 1) == 0
    assert errors("mild", 1) > 1.5 * errors("mild", 0)


@pytest.mark.parametrize("tone", [60, 128, 200])
def test_a_halftone_keeps_its_tone_at_the_given_pitch(tone):
    dots = halftone(np.full((256, 256, 3), tone, np.uint8), 8, np.random.default_rng(tone))
    assert (dots.mean(), dots.std() > 60) == (pytest.approx(tone, abs=3), True)
    assert not np.ptp(dots, axis=2).any()
    spectrum = abs(np.fft.fft2(dots[..., 0] - dots.mean()))
    peak = np.fft.fftfreq(256)[list(np.unravel_index(spectrum.argmax(), spectrum.shape))]
    assert 1 / np.hypot(*peak) == pytest.approx(8, abs=0.3)


def test_blotches_change_colour_and_scan_lines_alternate():
    flat, rng = np.full((128, 128, 3), 120, np.uint8), np.random.default_rng(0)
    plain = {"sigma": 0.2, "scale": 1, "noise": 0, "quality": 100}
    blotched = Damage(**plain, blotches=5).apply(flat, rng) - 120.0
    assert (blotched @ [0.299, 0.587, 0.114]).std() < 1 < 3 < blotched.std()
    lined = Damage(**plain, scan_lines=0.1).apply(flat, rng)
    assert (lined[::2].mean(), lined[1::2].mean()) == pytest.approx((108, 132), abs=1)


def test_a_video_codec_loses_more_at_a_lower_quality(portrait):
    damages = (Damage(0.2, 1, 0, 100, video_quality=quality) for quality in (5, 75, 0))
    low, high, none = (psnr(d.apply(portrait, np.random.default_rng(0)), portrait) for d in damages)
    assert low + 2 < high < none - 2


def test_rare_skin_tones_are_repeated_up_to_a_limit(tmp_path):
    colours = [(235, 195, 175)] * 8 + [(190, 140, 105)] * 4 + [(90, 58, 40)]
    for number, colour in enumerate(colours):
        Image.new("RGB", (16, 16), colour).save(tmp_path / f"{number}.png")
    balanced = balanced_by_tone([Example(file) for file in tmp_path.iterdir()])
    tones = [skin_tone(example.target) for example in balanced]
    assert [tones.count(tone) for tone in ("light", "medium", "dark")] == [8, 8, 3]
