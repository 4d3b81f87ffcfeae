"""Set BFRFFUSION_TEST_YUNET to the ONNX file to run these on that detector as well."""

import os

import cv2
import numpy as np
import pytest

from bfrffusion.errors import ModelError
from bfrffusion.faces.detection import find_faces
from bfrffusion.faces.geometry import alignment, quarter_turns
from bfrffusion.media.reading import read_picture
from bfrffusion.pretrained.yunet import load_yunet

FACE_COUNTS = {
    "conference.png": 29,
    "small_group.jpg": 4,
    "sepia_couple.png": 2,
    "sepia_boy.png": 1,
    "bearded_man.png": 1,
    "porter.png": 1,
    "street.png": 0,
}


@pytest.fixture(scope="module", params=["default", "onnx"])
def yunet(request):
    if request.param == "default":
        return load_yunet()
    if "BFRFFUSION_TEST_YUNET" not in os.environ:
        pytest.skip("BFRFFUSION_TEST_YUNET does not name the ONNX file")
    return load_yunet(os.environ["BFRFFUSION_TEST_YUNET"])


@pytest.mark.parametrize("name", FACE_COUNTS)
def test_real_photographs_give_their_faces(shared, yunet, name):
    assert len(find_faces(read_picture(shared / "photos" / name).rgb(), yunet)) == FACE_COUNTS[name]


@pytest.mark.parametrize(("name", "turns"), [("conference.png", 1), ("sepia_couple.png", 2)])
def test_real_photographs_are_searched_however_they_lie(shared, yunet, name, turns):
    lying = np.rot90(read_picture(shared / "photos" / name).rgb(), -turns).copy()
    assert [face.turns for face in find_faces(lying, yunet)] == [turns] * FACE_COUNTS[name]


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_turned_face_has_its_landmarks_in_the_same_places(yunet, portrait, turns):
    (upright,) = find_faces(portrait[:220], yunet)
    (turned,) = find_faces(np.rot90(portrait[:220], turns).copy(), yunet)
    expected = upright.moved(quarter_turns(turns, (256, 220)))
    assert np.abs(turned.landmarks - expected.landmarks).max() < 3
    assert turned.box == pytest.approx(expected.box, abs=8)


def test_photos_that_lie_differently_on_one_page_are_all_found(yunet, portrait):
    page = np.hstack([np.rot90(portrait, -turns) for turns in (0, 0, 1, 2)])
    assert [face.turns for face in find_faces(page, yunet)] == [0, 0, 1, 2]


@pytest.mark.parametrize("kept", [np.s_[:, 118:], np.s_[:, :138], np.s_[98:], np.s_[:132]], ids=str)
def test_a_face_that_the_edge_cuts_is_found(yunet, portrait, kept):
    assert len(find_faces(portrait[kept].copy(), yunet)) == 1


def test_20_px_faces_in_a_large_picture_take_one_pass(yunet, astronaut):
    picture, pixels = np.full((2400, 3600, 3), 120, np.uint8), []
    head = cv2.resize(astronaut[30:210, 134:314], (40, 40), interpolation=cv2.INTER_AREA)
    for x, y in [(5, 5), (880, 1500), (3550, 2350)]:
        picture[y : y + 40, x : x + 40] = head
    faces = find_faces(picture, lambda rgb: pixels.append(rgb.size) or yunet(rgb))
    assert [face.box[2] <= 20 for face in faces] == [True] * 3
    assert sum(pixels) < 2 * picture.size


def test_a_large_blurred_face_is_found_once(yunet, portrait):
    (small,) = find_faces(portrait, yunet)
    (large,) = find_faces(
        cv2.resize(portrait, None, fx=8, fy=8, interpolation=cv2.INTER_CUBIC), yunet
    )
    assert np.abs(large.landmarks / 8 - small.landmarks).max() < 4


def test_faces_on_the_borders_of_tiles_are_found_once(yunet, portrait):
    head = cv2.resize(portrait[40:200, 47:207], (70, 70), interpolation=cv2.INTER_AREA)
    assert len(find_faces(np.tile(head, (1, 30, 1)), yunet)) == 30
    assert len(find_faces(np.tile(head, (30, 1, 1)), yunet)) == 30


@pytest.mark.parametrize("degrees", [-30, 30])
def test_landmarks_follow_a_tilted_head(yunet, portrait, degrees):
    turn = cv2.getRotationMatrix2D((127, 118), degrees, 1)
    (upright,) = find_faces(portrait, yunet)
    (tilted,) = find_faces(cv2.warpAffine(portrait, turn, (256, 256)), yunet)
    error = (
        alignment(tilted.landmarks)[:2, :2]
        @ turn[:, :2]
        @ np.linalg.inv(alignment(upright.landmarks)[:2, :2])
    )
    assert abs(np.degrees(np.arctan2(error[1, 0], error[0, 0]))) < 7


@pytest.mark.parametrize("size", [(1, 1), (1, 3000), (33, 2)])
def test_slivers_have_no_face(yunet, size):
    assert find_faces(np.zeros((*size, 3), np.uint8), yunet) == []


def test_the_wheels_library_gives_what_its_own_binding_gives(portrait):
    yuface = pytest.importorskip("yuface")
    pair = np.hstack([portrait, portrait[:, ::-1]])[:201, :499]
    scores, boxes, landmarks = yuface.detect(pair[..., ::-1].copy())
    assert len(scores) == 2
    expected = np.column_stack([boxes + 0.5, landmarks + 0.5, (scores + 0.5) / 100])
    assert np.array_equal(load_yunet()(pair), expected)


def test_a_wrong_detector_file_is_explained(tmp_path):
    (tmp_path / "wrong.onnx").write_text("not a network")
    with pytest.raises(ModelError, match="not a YuNet file"):
        load_yunet(tmp_path / "wrong.onnx")


def test_one_turned_find_does_not_outvote_a_faint_upright_face(yunet, portrait):
    page = np.hstack([cv2.GaussianBlur(portrait, (0, 0), 8), np.rot90(portrait, -1)])
    assert [face.turns for face in find_faces(page, yunet)] == [0, 1]


def test_a_turned_photo_beside_a_plainly_upright_one_is_found(shared, yunet, portrait):
    couple = read_picture(shared / "photos/sepia_couple.png").rgb()
    faces = find_faces(np.hstack([portrait, couple[::-1, ::-1]]), yunet)
    assert [face.turns for face in faces] == [0, 2, 2]


def test_a_chin_and_collar_are_no_upside_down_face(shared, yunet):
    boy = read_picture(shared / "photos/sepia_boy.png").rgb()
    for step in (4, 5, 6, 7):
        turn = cv2.getRotationMatrix2D((128, 200), 1.5 * step, 1 + step / 100)
        tilted = cv2.warpAffine(boy, turn, (256, 256), borderMode=cv2.BORDER_REFLECT)
        assert len(find_faces(tilted, yunet)) == 1
