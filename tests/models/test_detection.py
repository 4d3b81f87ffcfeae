"""The bundled detector, and YuNet in place of its first stage."""

import cv2
import numpy as np
import pytest
import skimage.data

from bfrffusion.data.marks import halftone
from bfrffusion.errors import ModelError
from bfrffusion.faces.geometry import TEMPLATE, transform
from bfrffusion.media.reading import read_picture
from bfrffusion.models.detector.loading import load_detector
from bfrffusion.models.registry import REGISTRY

FACE_COUNTS = {
    "conference.png": 29,
    "small_group.jpg": 4,
    "sepia_couple.png": 2,
    "sepia_boy.png": 1,
    "bearded_man.png": 1,
    "porter.png": 1,
    "street.png": 0,
}


@pytest.fixture(scope="module")
def find():
    return load_detector()


def degrees_of(face):
    """How far the eye line is turned to the left."""
    across, down = face.landmarks[1] - face.landmarks[0]
    return -np.degrees(np.arctan2(down, across))


def turns_of(faces):
    return [round(degrees_of(face) / 90) % 4 for face in faces]


def gap(first, second):
    """The mean distance between two sets of landmarks, in eye distances."""
    return np.linalg.norm(first - second, axis=1).mean() / np.linalg.norm(second[1] - second[0])


def photo(shared, name):
    return read_picture(shared / "photos" / name).rgb()


def test_the_weights_are_small():
    assert REGISTRY["detector"].locate().stat().st_size <= 2 * 2**20


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("name", FACE_COUNTS)
def test_real_photographs_give_their_faces_however_they_lie(shared, find, name, turns):
    assert turns_of(find(np.rot90(photo(shared, name), turns))) == [turns] * FACE_COUNTS[name]


@pytest.mark.parametrize(("name", "turns"), [("conference.png", 0), ("sepia_couple.png", 1)])
def test_a_yunet_file_finds_the_same_faces(shared, name, turns):
    faces = load_detector(shared / "yunet.onnx")(np.rot90(photo(shared, name), turns))
    assert turns_of(faces) == [turns] * FACE_COUNTS[name]


@pytest.mark.parametrize("degrees", range(15, 360, 23))
def test_landmarks_follow_a_head_at_any_angle(find, portrait, degrees):
    turn = cv2.getRotationMatrix2D((127, 118), degrees, 1)
    (upright,), (tilted,) = find(portrait), find(cv2.warpAffine(portrait, turn, (256, 256)))
    assert gap(tilted.landmarks, transform(turn, upright.landmarks)) < 0.04


def test_the_box_swaps_its_sides_on_a_face_that_lies_sideways(find, portrait):
    (upright,), (lying,) = find(portrait), find(np.rot90(portrait))
    assert upright.box[3] > 1.1 * upright.box[2]
    assert lying.box[2:] == pytest.approx(upright.box[:1:-1], abs=5)


@pytest.mark.parametrize(
    ("name", "degrees"),
    [("tilted_45.jpg", 45), ("tilted_130.jpg", 130), ("close_up.jpg", 0), ("halftone.png", 0)],
)
def test_awkward_pictures_are_aligned_the_right_way_up(shared, find, name, degrees):
    faces = find(read_picture(shared / "failing/pictures" / name).rgb())
    assert degrees_of(max(faces, key=lambda face: face.box[2])) == pytest.approx(degrees, abs=12)


def test_close_ups_cut_at_the_brow_and_chin_are_upright(shared, find):
    for path in sorted((shared / "faces/val/hq").iterdir()):
        assert turns_of(find(read_picture(path).rgb()[190:430, 130:380])) == [0], path.name


def test_aligned_faces_have_their_eyes_on_the_template(shared, find):
    gaps = []
    for path in sorted((shared / "faces/val/lq").iterdir()):
        face = max(find(read_picture(path).rgb()), key=lambda face: face.box[2])
        gaps.append(gap(face.landmarks[:2], TEMPLATE[:2]))
    assert np.median(gaps) < 0.06


def test_a_scan_of_eight_prints_that_lie_four_ways(shared, find):
    names = ["sepia_boy.png", "porter.png", "bearded_man.png", "sepia_couple.png"] * 2
    scan, expected = np.full((1500, 2900, 3), 245, np.uint8), []
    for number, name in enumerate(names):
        turns = (number + number // 4) % 4
        picture = np.rot90(photo(shared, name), turns)
        picture = cv2.resize(picture, None, fx=(zoom := 640 / max(picture.shape)), fy=zoom)
        scan[40 + 720 * (number % 2) :, 40 + 720 * (number // 2) :][
            : picture.shape[0], : picture.shape[1]
        ] = picture
        expected += [(number, turns)] * FACE_COUNTS[name]
    faces = find(scan)
    prints = [int(x // 720 * 2 + y // 720) for x, y in (face.centre for face in faces)]
    assert sorted(zip(prints, turns_of(faces), strict=True)) == expected


@pytest.mark.parametrize("kept", [np.s_[:, 118:], np.s_[:, :138], np.s_[98:], np.s_[:132]], ids=str)
def test_a_face_that_the_edge_cuts_is_found(find, portrait, kept):
    assert turns_of(find(portrait[kept])) == [0]


@pytest.mark.parametrize("damage", ["blur", "grain", "halftone", "faded"])
def test_a_badly_damaged_face_is_found_in_its_place(find, portrait, damage):
    rng = np.random.default_rng(0)
    damaged = {
        "blur": cv2.GaussianBlur(portrait, (0, 0), 5),
        "grain": portrait + rng.normal(0, 35, (256, 256, 1)),
        "halftone": halftone(portrait, 5, rng),
        "faded": portrait.mean(2, keepdims=True) * 0.25 + (170, 150, 120),
    }[damage]
    (clean,), (face,) = find(portrait), find(damaged.clip(0, 255).astype(np.uint8))
    assert gap(face.landmarks, clean.landmarks) < 0.1


@pytest.mark.parametrize("name", ["chelsea", "coffee", "grass", "gravel", "brick", "text", "coins"])
def test_pets_plants_and_patterns_are_no_faces(find, name):
    assert find(read_picture(getattr(skimage.data, name)()).rgb()) == []


def test_20_px_faces_in_a_large_picture_are_found(find, astronaut):
    picture = np.full((2400, 3600, 3), 120, np.uint8)
    head = cv2.resize(astronaut[30:210, 134:314], (40, 40), interpolation=cv2.INTER_AREA)
    for x, y in [(5, 5), (880, 1500), (3550, 2350)]:
        picture[y : y + 40, x : x + 40] = head
    assert [face.box[2] for face in find(picture)] == pytest.approx([20] * 3, abs=2)


def test_a_large_blurred_face_is_found_once(find, portrait):
    (small,) = find(portrait)
    (large,) = find(cv2.resize(portrait, None, fx=8, fy=8, interpolation=cv2.INTER_CUBIC))
    assert gap((large.landmarks + 0.5) / 8 - 0.5, small.landmarks) < 0.03


def test_faces_on_the_borders_of_tiles_are_found_once(find, portrait):
    head = cv2.resize(portrait[40:200, 47:207], (50, 50), interpolation=cv2.INTER_AREA)
    assert len(find(np.tile(head, (1, 41, 1)))) == len(find(np.tile(head, (41, 1, 1)))) == 41


@pytest.mark.parametrize("size", [(1, 1), (1, 3000), (33, 2), (9, 9)])
def test_slivers_have_no_face(find, size):
    assert find(np.zeros((*size, 3), np.uint8)) == []


def test_a_wrong_detector_file_is_explained(tmp_path):
    (tmp_path / "wrong.onnx").write_text("not a network")
    with pytest.raises(ModelError, match="not a YuNet file"):
        load_detector(tmp_path / "wrong.onnx")
