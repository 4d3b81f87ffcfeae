"""Each repair on its own, beside the classical method that it must beat."""

import cv2
import numpy as np
import pytest
import skimage.data
from helpers import psnr

from bfrffusion.data.cracks import cracked
from bfrffusion.data.marks import halftone
from bfrffusion.data.prints import VISIBLE, faded_dyes
from bfrffusion.data.variations import SEPIA
from bfrffusion.media.tiles import tiles
from bfrffusion.pipeline.plan import Plan
from bfrffusion.repair import scratches
from bfrffusion.repair.halftone import descreened, screen_pitch


@pytest.fixture
def repaired(restorer):
    def call(pixels, **options):
        return restorer.restore(pixels, 1, plan=Plan([]), **options).after.pixels

    return call


@pytest.fixture(scope="module")
def coffee():
    return skimage.data.coffee()


@pytest.fixture(scope="module")
def worn(coffee):
    pixels = cracked(coffee, 1.3, np.random.default_rng(2))
    mask = cv2.dilate(np.uint8(cv2.absdiff(pixels, coffee).max(2) >= VISIBLE), np.ones((3, 3)))
    return pixels, mask, psnr(cv2.inpaint(pixels, mask, 3, cv2.INPAINT_TELEA), coffee)


@pytest.mark.parametrize("shape", [(1, 1), (17, 700), (513, 256)])
def test_tiles_cover_each_pixel_once(shape):
    counts, places = np.zeros(shape), np.arange(np.prod(shape)).reshape(shape)
    for tile in tiles(shape, 256, 32):
        counts[tile.inner] += 1
        assert np.array_equal(places[tile.outer][tile.kept], places[tile.inner])
        assert max(places[tile.outer].shape) <= 320
    assert (counts == 1).all()


def test_cracks_are_found_and_filled(repaired, coffee, worn):
    pixels, _, telea = worn
    assert psnr(repaired(pixels, repair="scratches"), coffee) > max(
        telea - 5, psnr(pixels, coffee) + 1
    )


def test_a_mask_is_filled_better_than_by_telea_and_nothing_else_changes(repaired, coffee, worn):
    pixels, mask, telea = worn
    result = repaired(pixels, mask=mask)
    assert psnr(result, coffee) > telea
    assert np.array_equal(result[mask == 0], pixels[mask == 0])


@pytest.mark.parametrize("grain", [0, 6])
def test_a_hole_wider_than_a_tile_gets_its_surroundings_tone_and_grain(repaired, grain):
    pixels = np.uint8(np.random.default_rng(0).normal(120, grain, (600, 600)).round())
    mask = np.zeros((600, 600), bool)
    mask[100:400, 150:450] = mask[500:508] = True
    result = repaired(np.where(mask, np.uint8(255), pixels), mask=mask)
    assert result[240:260, 290:310].mean() == pytest.approx(120, abs=3)
    assert result[500:508].std() == pytest.approx(grain, abs=2)


def test_a_wide_crack_in_a_large_scan_is_found_at_a_smaller_size():
    scan = np.zeros((300, 2400), np.uint8)
    scan[:, 1200:1216] = 255

    def thin_lines(rgb):
        return cv2.morphologyEx(rgb[..., 0], cv2.MORPH_TOPHAT, np.ones((1, 7)))

    mask = scratches.find(scan, thin_lines)
    assert mask[:, 1202:1214].all()
    assert mask.sum() <= scan.sum() / 255
    assert not scratches.find(scan[:, 800:1600], thin_lines).any()


@pytest.mark.parametrize("name", ["astronaut", "chelsea", "camera", "rocket", "page"])
def test_whiskers_wires_and_lettering_stay(repaired, name):
    photo = getattr(skimage.data, name)()
    assert np.mean((repaired(photo, repair="scratches,halftone") - photo.astype(float)) ** 2) < 6.5


def test_fading_is_undone_and_a_good_photograph_is_left(repaired, astronaut):
    rng = np.random.default_rng(0)
    prints = [faded_dyes(astronaut, rng) for _ in range(4)]
    gains = [psnr(repaired(x, repair="fading"), astronaut) - psnr(x, astronaut) for x in prints]
    assert min(gains) > 5
    assert np.array_equal(repaired(astronaut, repair="fading"), astronaut)


def test_a_sunset_stays_warm(repaired):
    height = np.linspace(0, 1, 300)[:, None, None]
    sunset = np.uint8([120, 50, 60] + height * [135, 130, -20]).repeat(400, 1)
    sunset[230:] = cv2.GaussianBlur(skimage.data.grass(), (0, 0), 2)[:70, :400, None] // [6, 10, 14]
    cv2.circle(sunset, (200, 200), 22, (255, 245, 190), -1)
    red, _, blue = repaired(sunset, repair="fading")[:230].mean((0, 1))
    assert red > 2 * blue


def test_sepia_gains_contrast_and_stays_sepia(repaired):
    sepia = np.uint8((110 + 0.45 * skimage.data.camera()[..., None]) * SEPIA**0.6)
    result = repaired(sepia, repair="fading")
    tints = [(x[..., 0] - x[..., 2].astype(float)).mean() for x in (sepia, result)]
    assert result[..., 1].std() > 1.4 * sepia[..., 1].std()
    assert tints[1] == pytest.approx(tints[0], rel=0.2)


@pytest.mark.parametrize("pitch", [3.5, 6, 11])
def test_a_screen_is_removed_better_than_by_any_blur(astronaut, pitch):
    printed = halftone(astronaut, pitch, np.random.default_rng(1))
    blurs = (cv2.GaussianBlur(printed, (0, 0), pitch * k) for k in np.arange(0.2, 0.6, 0.03))
    assert screen_pitch(printed) == pytest.approx(pitch, rel=0.03)
    assert psnr(result := descreened(printed), astronaut) > max(psnr(x, astronaut) for x in blurs)
    assert screen_pitch(result) is None


def test_a_checked_cloth_in_one_corner_is_no_screen(astronaut):
    photo = astronaut.copy()
    photo[:200, :200] = halftone(photo[:200, :200], 6, np.random.default_rng(0))
    assert descreened(photo) is photo


@pytest.mark.parametrize("shape", [(1, 1), (2, 300, 3), (70, 65)])
def test_tiny_pictures_pass_through_every_repair(repaired, shape):
    assert repaired(np.full(shape, 90, np.uint8), repair="all").shape == shape


def test_a_masked_corner_has_no_say_in_the_fading(repaired, astronaut):
    faded, mask = astronaut // 2 + 110, np.zeros((512, 512), bool)
    mask[:90, :90] = True
    black, white = (np.where(mask[..., None], np.uint8(tone), faded) for tone in (0, 255))
    first, second = (repaired(each, repair="fading", mask=mask) for each in (black, white))
    assert psnr(first[100:], second[100:]) > 40 > psnr(first[100:], faded[100:])


def test_a_screen_coarser_than_a_window_shows_is_removed(astronaut):
    scan = cv2.resize(astronaut[..., 1], (1600, 1600))
    printed = halftone(np.dstack([scan] * 3), 40, np.random.default_rng(0))[..., 0]
    assert psnr(descreened(printed), scan) > psnr(printed, scan) + 10


def test_a_papers_texture_goes_and_the_detail_stays(astronaut):
    y, x = np.indices((512, 512))
    relief = 5 * (np.cos(0.9 * x + 0.3 * y) + np.cos(0.9 * y - 0.3 * x))
    textured = np.uint8((astronaut + relief[..., None]).round().clip(0, 255))
    assert psnr(descreened(textured), astronaut) > psnr(textured, astronaut) + 4
