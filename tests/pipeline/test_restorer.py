"""The pipeline, around models whose effect is known."""

import cv2
import numpy as np
import pytest
import torch
from helpers import Filter, largest_difference, psnr
from PIL import Image

from bfrffusion import BfrffusionError, Restorer
from bfrffusion.faces import blending

IDENTITY = Restorer(Filter(lambda faces: faces))
INVERTER = Restorer(Filter(lambda faces: 1 - faces))


@pytest.fixture(scope="module")
def scene(portrait):
    """Two faces at the left, and nothing near the right."""
    return np.pad(np.hstack([portrait, portrait[:, ::-1]]), ((0, 0), (0, 300), (0, 0)), "edge")


def test_paths_images_and_arrays_give_one_result(restorer, portrait, tmp_path):
    Image.fromarray(portrait).save(path := tmp_path / "face.png")
    results = [restorer.restore(source) for source in (portrait, Image.open(path), path, str(path))]
    assert len({result.image.tobytes() for result in results}) == 1
    assert (results[0].image.size, results[0].image.mode) == ((512, 512), "RGB")
    (face,) = results[0].faces
    assert np.abs(np.subtract(face.centre, (127, 118))).max() < 10
    assert face.original.shape == face.restored.shape == (512, 512, 3)


def test_the_callers_array_is_left_alone(portrait):
    mine = portrait.copy()
    INVERTER.restore(mine, 1)
    assert np.array_equal(mine, portrait)


@pytest.mark.parametrize("exact", [False, True])
def test_pixels_away_from_faces_are_untouched(scene, exact):
    result = np.asarray(Restorer(INVERTER.model, exact=exact).restore(scene, 1).image)
    assert np.array_equal(result[:, 500:], scene[:, 500:])
    assert largest_difference(result[90:150, 100:160], scene[90:150, 100:160]) > 50


def test_there_is_no_seam_even_if_the_model_shifts_every_colour(portrait):
    dim = portrait // 2
    result = Restorer(Filter(lambda faces: faces + 0.2), exact=True).restore(dim, 2).image
    change = np.asarray(result, float) - cv2.resize(dim, (512, 512), interpolation=cv2.INTER_CUBIC)
    assert change.max() > 48
    assert max(np.abs(np.diff(cv2.blur(change, (3, 3)), axis=axis)).max() for axis in (0, 1)) < 3


def test_detail_finer_than_the_crop_survives(portrait):
    large = cv2.resize(portrait, None, fx=6, fy=6) // 2
    large += np.random.default_rng(0).integers(0, 40, large.shape, np.uint8)
    result = IDENTITY.restore(large, 1)
    assert len(result.faces) == 1
    assert np.array_equal(result.image, large)


def test_the_model_gets_8_bit_levels_as_in_training(portrait):
    given = []
    Restorer(Filter(lambda faces: given.append(255 * faces) or faces)).restore(portrait)
    assert largest_difference(given[0], given[0].round()) < 1e-3


def test_a_colour_cast_is_removed_unless_exact(portrait):
    face = cv2.resize(portrait // 2, (512, 512))
    model = Filter(lambda faces: faces + torch.tensor([0.2, 0.1, 0]).view(3, 1, 1))
    assert largest_difference(Restorer(model).restore(face, aligned=True).image, face) <= 1
    exact = Restorer(model, exact=True).restore(face, aligned=True).image
    assert largest_difference(exact, face + np.array([51, 25.5, 0])) <= 1


@pytest.mark.parametrize("tint", [(1, 1, 1), (1, 0.85, 0.65)], ids=["grey", "sepia"])
def test_monochrome_pictures_gain_no_colour(portrait, tint):
    toned = (cv2.cvtColor(portrait, cv2.COLOR_RGB2GRAY)[..., None] * 0.7 + 40) * np.array(tint)
    speckle = torch.rand(3, 512, 512, generator=torch.Generator().manual_seed(0)) - 0.5
    restorer = Restorer(Filter(lambda faces: faces + 0.3 * speckle))
    result = np.asarray(restorer.restore(toned.round().astype(np.uint8), aligned=True).image)
    assert np.abs(np.diff(result[..., 0].astype(int))).mean() > 10  # the speckle's brightness stays
    assert largest_difference(result, result[..., :1] * np.array(tint)) <= (
        0 if tint[2] == 1 else 3
    )


def test_strength_runs_from_the_input_to_the_full_result(restorer, portrait):
    none, half, full = (
        np.asarray(restorer.restore(portrait, 1, strength=s).image, float) for s in (0, 0.5, 1)
    )
    assert np.array_equal(none, portrait)
    assert largest_difference(half, (none + full) / 2) <= 8 < largest_difference(none, full)


def test_only_the_centre_face_is_restored_on_request(scene):
    assert len(INVERTER.restore(scene, 1).faces) == 2
    result = INVERTER.restore(scene, 1, only_center_face=True)
    assert [face.centre[0] > 256 for face in result.faces] == [True]
    assert np.array_equal(np.asarray(result.image)[:, :256], scene[:, :256])


def test_the_default_scale_depends_on_faces_and_size(portrait):
    assert IDENTITY.restore(portrait).image.size == (512, 512)
    assert IDENTITY.restore(np.pad(portrait, ((0, 0), (0, 1744), (0, 0)))).image.size == (2000, 256)
    assert IDENTITY.restore(portrait[200:]).image.size == (256, 56)
    assert IDENTITY.restore(portrait[200:], 1.5).image.size == (384, 84)


@pytest.mark.parametrize("side", [64, 512])
def test_aligned_faces_come_out_at_512_px_with_no_detector(portrait, side):
    restorer = Restorer(
        Filter(lambda faces: 1 - faces, side), exact=True, detector_file="absent.onnx"
    )
    result = restorer.restore(portrait, aligned=True).image
    assert psnr(result, 255 - cv2.resize(portrait, (512, 512))) > 30
    with pytest.raises(BfrffusionError, match="square"):
        restorer.restore(portrait[:200], aligned=True)


def test_grey_alpha_and_depth_survive_a_restoration(portrait):
    grey = cv2.cvtColor(portrait, cv2.COLOR_RGB2GRAY).astype(np.uint16) * 256 + 77
    alpha = np.arange(256**2, dtype=np.uint16).reshape(256, 256)
    after = INVERTER.restore(np.dstack([grey, alpha]), 1).after
    assert after.pixels.dtype == np.uint16
    assert np.array_equal(after.pixels[:, :10], grey[:, :10])
    assert not np.array_equal(after.pixels, grey)
    assert np.array_equal(after.alpha, alpha)


def test_a_non_finite_result_is_an_error(portrait):
    with pytest.raises(BfrffusionError, match="not finite"):
        Restorer(Filter(lambda faces: faces / 0)).restore(portrait)


def test_saving_over_the_input_is_refused(portrait, tmp_path):
    Image.fromarray(portrait).save(path := tmp_path / "face.png")
    before = path.read_bytes()
    for source in (path, Image.open(path)):
        with pytest.raises(BfrffusionError, match="never overwritten"):
            INVERTER.restore(source).save(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "options",
    [{"scale": 0}, {"scale": float("nan")}, {"strength": 2}, {"scale": 2, "aligned": True}],
)
def test_impossible_options_are_refused(portrait, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        IDENTITY.restore(portrait, **options)


def test_a_float_array_is_refused_since_its_range_is_unknown(portrait):
    with pytest.raises(BfrffusionError, match="float64"):
        IDENTITY.restore(portrait / 255)


def test_a_face_that_is_already_sharp_keeps_its_detail(restorer, shared):
    for path in sorted((shared / "faces/val/hq").iterdir())[:3]:
        assert psnr(restorer.restore(path, 1).image, Image.open(path)) > 42


def test_a_face_is_pasted_alike_in_bands(portrait, monkeypatch):
    whole = INVERTER.restore(portrait, 4).image
    monkeypatch.setattr(blending, "_PIXELS_AT_ONCE", 50_000)
    assert psnr(INVERTER.restore(portrait, 4).image, whole) > 55
