import json

import cv2
import numpy as np
import pytest
from helpers import losses_of, settings_options
from PIL import Image

from bfrffusion.data import detector_samples as samples
from bfrffusion.data.split import split_labelled
from bfrffusion.models.detector import network

DOTS = np.array([(128, 90), (172, 90), (150, 112), (134, 134), (166, 134)])
FACE = {"box": [105.5, 55.5, 90, 110], "landmarks": DOTS.tolist()}


@pytest.fixture
def photos(tmp_path):
    """A grey disc on black, with a white dot at each landmark."""
    picture = cv2.circle(np.zeros((240, 300, 3), np.uint8), (150, 110), 48, (90, 90, 90), -1)
    for dot in DOTS.tolist():
        cv2.circle(picture, dot, 5, (255, 255, 255), -1)
    (folder := tmp_path / "photos").mkdir()
    for number in range(4):
        Image.fromarray(picture).save(folder / f"{number}.png")
        (folder / f"{number}.json").write_text(json.dumps({"faces": [FACE]}))
    return folder


@pytest.fixture
def batch(photos, monkeypatch):
    monkeypatch.setattr(samples, "damaged_views", lambda views, *_: views)
    monkeypatch.setattr(samples, "_CUT_OFF", 0)
    return samples.DetectorSamples(split_labelled(photos, 0).training)[range(40)]


def test_a_close_ups_landmarks_lie_on_the_face_in_order(batch):
    labelled = batch.targets[:, samples.LANDMARK_WEIGHT].real > 0
    assert labelled.sum() > 40
    for pixels, target in zip(batch.faces[labelled], batch.targets[labelled].numpy(), strict=True):
        points = target[samples.LANDMARKS]
        places = (points * network.FACE_SIDE / network.FACE_SPAN + 31.5 + 31.5j).round()
        assert pixels[places.imag.astype(int), places.real.astype(int)].min() > 200
        assert np.sign(points[1] - points[0]) == pytest.approx(target[samples.DIRECTION], abs=1e-3)


def test_a_scenes_targets_point_at_the_face_at_every_angle(batch):
    directions = []
    for pixels, targets in zip(batch.scenes, batch.cell_targets.numpy(), strict=True):
        for row, column in np.argwhere(targets[..., samples.LABEL] == 1):
            _, offset, log_size, direction = targets[row, column]
            centre = network.FIRST_CELL * (1 + 1j) + network.STRIDE * complex(column, row)
            axis = network.TYPICAL_SIZE * np.exp(log_size) * direction
            eye = centre + network.TYPICAL_SIZE * offset + axis * (22 - 20j) / 99.5
            x, y = round(eye.real), round(eye.imag)
            if 1 <= min(x, y) <= max(x, y) < samples.SCENE_SIDE:
                assert pixels[y - 1 : y + 2, x - 1 : x + 2].max() > 130
                directions.append(round(np.angle(direction) / (np.pi / 2)) % 4)
    assert set(directions) == {0, 1, 2, 3}


def test_a_run_learns_and_leaves_a_detector_that_restore_takes(cli, photos, tmp_path):
    changes = settings_options("steps=30", "batch_size=2", "log_every=10", "validation_faces=1")
    assert cli("train", "detector", "--data", photos, "-o", tmp_path / "run", *changes).status == 0
    first, _, last = losses_of(tmp_path / "run")
    assert last < 0.8 * first
    Image.new("L", (50, 50)).save(blank := tmp_path / "blank.png")
    options = "--detector", tmp_path / "run/model.safetensors"
    assert "no face found" in cli("restore", blank, "-o", tmp_path / "out", *options).out


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no .json file"),
        ('{"faces": [{"box": [1, 2, 0, 4]}]}', "2.json: faces.0.box.2"),
        ('{"faces": [', "2.json: the file: Invalid JSON"),
    ],
)
def test_wrong_labels_are_named_before_any_training(cli, photos, tmp_path, content, cause):
    (photos / "2.json").unlink()
    if content:
        (photos / "2.json").write_text(content)
    changes = settings_options("validation_faces=1")
    call = cli("train", "detector", "--data", photos, "-o", tmp_path / "run", *changes)
    assert (call.status > 0, cause in call.err, (tmp_path / "run").exists()) == (True, True, False)
