import cv2
import numpy as np
import pytest
from helpers import psnr
from skimage.transform import SimilarityTransform

from bfrffusion.faces.blending import blend_mask, paste
from bfrffusion.faces.geometry import (
    TEMPLATE,
    alignment,
    cut_out,
    scaling,
    transform,
)


def landmarks_at(x, y, zoom=1.0, degrees=0.0):
    """A face whose crop is centred on (x, y)."""
    place = SimilarityTransform(scale=zoom, rotation=np.radians(degrees), translation=(x, y))
    return place(TEMPLATE - 255.5)


@pytest.mark.parametrize("seed", range(5))
def test_alignment_is_the_least_squares_similarity(seed):
    rng = np.random.default_rng(seed)
    landmarks = landmarks_at(900, 400, rng.uniform(0.1, 3), rng.uniform(-180, 180))
    landmarks += rng.normal(0, 3, (5, 2))
    expected = SimilarityTransform.from_estimate(landmarks, TEMPLATE).params
    np.testing.assert_allclose(alignment(landmarks), expected, atol=1e-6)


def test_a_large_face_is_cut_out_without_aliasing():
    stripes = np.tile(np.uint8([0, 255, 0]), (3000, 1000))
    crop = cut_out(stripes, alignment(landmarks_at(1500, 1500, 4.1, 10)), 512)
    assert crop.mean() == pytest.approx(1 / 3, abs=0.01)
    assert crop.std() < 0.1  # plain sampling gives 0.4


@pytest.mark.parametrize("seed", range(24))
def test_a_crop_goes_back_to_where_it_came_from(seed):
    rng = np.random.default_rng(seed)
    picture = cv2.resize(
        rng.integers(40, 215, (30, 40, 3), np.uint8), (800, 600), interpolation=cv2.INTER_CUBIC
    )
    landmarks = landmarks_at(
        *rng.uniform(0, 600, 2), np.exp(rng.uniform(-1.5, 0.8)), rng.uniform(-180, 180)
    )
    to_crop, scale = alignment(landmarks), int(rng.integers(1, 3))
    expected = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    canvas, to_canvas = np.zeros_like(expected), scaling(scale) @ np.linalg.inv(to_crop)
    paste(canvas, to_canvas, np.ones((512, 512), np.float32), cut_out(picture, to_crop, 512), None)
    pixels = np.dstack(np.meshgrid(np.arange(800 * scale), np.arange(600 * scale)))
    inside = np.abs(transform(np.linalg.inv(to_canvas), pixels) - 255.5).max(2) < 240
    assert psnr(canvas[inside], expected[inside]) > 46  # half a pixel off gives about 42


def test_the_mask_covers_the_face_and_fades_to_nothing():
    to_crop = alignment(TEMPLATE)
    mask = blend_mask(to_crop, [], 512)
    assert mask[120:420, 150:360].min() > 0.999
    assert not np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).any()
    assert np.abs(np.diff(mask)).max() < 0.03


@pytest.mark.parametrize("zoom", [0.6, 1, 1.5])
def test_touching_faces_never_paint_over_each_other(zoom):
    faces = [
        landmarks_at(400, 400),
        landmarks_at(400 + 130 * (1 + zoom), 420, zoom, 10),
        landmarks_at(450, 90),
    ]
    to_crops = [alignment(face) for face in faces]
    shares = []
    for to_crop in to_crops:
        shares.append(np.zeros((900, 1200), np.uint8))
        mask = blend_mask(to_crop, [other for other in to_crops if other is not to_crop], 512)
        paste(shares[-1], np.linalg.inv(to_crop), mask, np.ones((512, 512, 3), np.float32), None)
    assert np.sum(shares, 0).max() <= 255 * 1.03  # cubic resampling overshoots a little
    for owner, face in enumerate(faces):
        x, y = face.round().astype(int).T
        for painter, share in enumerate(shares):
            assert (share[y, x] == (255 if painter == owner else 0)).all()


def test_scaling_keeps_the_outer_edges_in_place():
    corners = transform(scaling(2, 3), np.array([(-0.5, -0.5), (9.5, 9.5)]))
    np.testing.assert_allclose(corners, [(-0.5, -0.5), (19.5, 29.5)])
