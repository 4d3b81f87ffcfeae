"""Editing the plan, and changing a result without the model."""

import cv2
import numpy as np
import pytest
from helpers import Filter, largest_difference
from PIL import Image

from bfrffusion import BfrffusionError, Plan, PlannedFace, Restorer

INVERTER = Restorer(Filter(lambda faces: 1 - faces))
UPSCALING = Restorer(INVERTER.model, upscaler=lambda rgb: 0 * rgb + np.float32([1, 0, 0]))


@pytest.fixture(scope="module")
def couple(portrait):
    """A large and a small face, cheek to cheek."""
    picture = np.pad(portrait, ((0, 0), (0, 150), (0, 0)), "edge")
    picture[80:160, 176:246] = cv2.resize(portrait[40:200, 57:197], (70, 80), interpolation=3)
    return picture


def within(face):
    x, y, width, height = np.round(face.box).astype(int)
    return np.s_[y : y + height, x : x + width]


def test_planning_runs_no_model_and_its_plan_changes_nothing(couple):
    plan = Restorer(Filter(pytest.fail)).plan(couple)
    assert [(face.strength, face.landmarks.shape) for face in plan.faces] == [(1, (5, 2))] * 2
    assert INVERTER.restore(couple, plan=plan).image == INVERTER.restore(couple).image


@pytest.mark.parametrize("restorer", [INVERTER, UPSCALING, Restorer(INVERTER.model, exact=True)])
@pytest.mark.parametrize("skipped", [0, 1])
def test_a_skipped_face_keeps_its_pixels_beside_another(couple, restorer, skipped):
    plan = restorer.plan(couple)
    plan.faces[skipped].strength = 0
    result = restorer.restore(couple, 1, plan=plan)
    kept, other = within(plan.faces[skipped]), within(plan.faces[1 - skipped])
    assert np.array_equal(result.after.pixels[kept], couple[kept])
    assert largest_difference(result.after.pixels[other], couple[other]) > 50
    assert len(result.faces) == 1


def test_other_faces_are_kept_from_the_upscaler_by_only_center_face(couple):
    result = UPSCALING.restore(couple, 1, only_center_face=True)
    assert [face.strength for face in result.plan.faces] == [0, 1]
    kept = within(result.plan.faces[0])
    assert np.array_equal(result.after.pixels[kept], couple[kept])
    assert (result.after.pixels[:, -20:] == (255, 0, 0)).all()


@pytest.mark.parametrize("strengths", [(0, 1), (0.3, 0.8), (0, 0)])
def test_new_strengths_give_what_the_plan_gives_without_the_model(couple, strengths):
    calls = []
    restorer = Restorer(Filter(lambda x: calls.append(1) or 1 - x), upscaler=UPSCALING.upscaler)
    blended = restorer.restore(couple).with_strengths(strengths)
    assert len(calls) == 2
    plan = restorer.plan(couple)
    plan.faces[0].strength, plan.faces[1].strength = strengths
    assert blended.image == restorer.restore(couple, plan=plan).image


@pytest.mark.parametrize("strength", [0, 0.4])
def test_weakened_is_what_restore_gives_even_with_an_upscaler(couple, strength):
    weak, direct = (
        UPSCALING.restore(couple).weakened(strength),
        UPSCALING.restore(couple, strength=strength),
    )
    assert weak.image == direct.image
    assert np.array_equal(weak.faces[0].restored, direct.faces[0].restored)


@pytest.mark.parametrize("strength", [5, -0.1, float("nan")])
def test_a_result_refuses_an_impossible_strength(couple, strength):
    for picture in (couple, couple[200:]):
        with pytest.raises(ValueError, match="from 0 to 1"):
            INVERTER.restore(picture, 1).weakened(strength)


@pytest.mark.parametrize("turns", [0, 1, 2])
@pytest.mark.parametrize("side", [100, 160])
def test_a_face_given_by_a_rough_box_gets_its_landmarks(portrait, turns, side):
    picture = np.rot90(portrait, turns)
    (found,) = INVERTER.plan(picture).faces
    x, y = found.landmarks.mean(0) - side / 2 + 8
    plan = Plan([PlannedFace((x, y, side, side))])
    (face,) = INVERTER.restore(picture, plan=plan).faces
    assert np.abs(face.landmarks - found.landmarks).max() < 2
    assert plan.faces[0].landmarks is None


def test_a_plan_for_another_picture_is_refused(portrait):
    with pytest.raises(BfrffusionError, match="another picture"):
        INVERTER.restore(portrait[:, ::-1], plan=INVERTER.plan(portrait))


def test_a_wrong_face_is_named(couple):
    plan = INVERTER.plan(couple)
    plan.faces[1].strength = 2
    with pytest.raises(BfrffusionError, match="face 2 of the plan: strength"):
        INVERTER.restore(couple, plan=plan)


@pytest.mark.parametrize("change", ["moved", "replaced"])
def test_a_faceless_result_is_saved_as_it_was_read(tmp_path, portrait, change):
    Image.fromarray(portrait[200:]).save(path := tmp_path / "collar.jpg")
    content, result = path.read_bytes(), INVERTER.restore(path)
    path.unlink()
    if change == "replaced":
        Image.fromarray(portrait).save(path)
    result.save(tmp_path / "copy.jpg")
    assert (tmp_path / "copy.jpg").read_bytes() == content


def test_aligned_says_what_it_does_to_other_pictures(astronaut, shared):
    face = np.asarray(Image.open(min((shared / "faces/val/lq").iterdir())))
    assert INVERTER.restore(face, aligned=True).notices == []
    (notice,) = INVERTER.restore(astronaut, aligned=True).notices
    assert "does not look like an aligned face" in notice
    (notice,) = INVERTER.restore(cv2.resize(face, (1024, 1024)), aligned=True).notices
    assert "from 1024 to 512 px" in notice
    (notice,) = UPSCALING.restore(face, aligned=True).notices
    assert "upscaler was not used" in notice


def test_an_aligned_face_that_is_not_quite_square_is_stretched(astronaut):
    result = Restorer(Filter(lambda x: x), exact=True).restore(astronaut[:504], aligned=True)
    assert (
        largest_difference(result.image, cv2.resize(astronaut[:504], (512, 512), interpolation=2))
        <= 2
    )
