"""Maps: their files, their edits, and the spaces in which generators denoise."""

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from bfrffusion.data.split import Example
from bfrffusion.data.subjects import MappedFaces
from bfrffusion.errors import PictureError
from bfrffusion.faces.maps import CLASSES, PALETTE, map_image, read_map
from bfrffusion.media.tensors import to_batch
from bfrffusion.models.bfrffusion.sampling import make_scheduler
from bfrffusion.models.generator.model import Generator
from bfrffusion.models.generator.settings import GeneratorSettings
from bfrffusion.models.generator.spaces import Classes, classes_of
from bfrffusion.pfhq.edit import PARTS, remove_part, take_part
from bfrffusion.training.diffusion import add_noise

SHAPES = {
    "hair": ((64, 40), (44, 36)),
    "skin": ((64, 72), (32, 42)),
    "r_eye": ((48, 60), (5, 2)),
    "l_eye": ((80, 60), (5, 2)),
    "u_lip": ((64, 93), (12, 3)),
}
ADORNED = SHAPES | {
    "hair": ((64, 60), (54, 50)),
    "u_lip": ((70, 97), (8, 6)),
    "eye_g": ((64, 60), (28, 7)),
    "hat": ((64, 14), (40, 14)),
    "ear_r": ((30, 90), (3, 5)),
}


def draw(shapes):
    classes = np.zeros((128, 128), np.uint8)
    for name, (centre, radii) in shapes.items():
        cv2.ellipse(classes, centre, radii, 0, 0, 360, CLASSES.index(name), -1)
    return classes


def where(classes, *names):
    return np.isin(classes, [CLASSES.index(name) for name in names])


@pytest.mark.parametrize("mode", ["P", "L", "RGB"])
def test_a_map_is_read_from_its_classes(tmp_path, mode):
    classes = draw(ADORNED)
    image = map_image(classes) if mode == "P" else Image.fromarray(classes).convert(mode)
    image.save(tmp_path / "map.png")
    assert np.array_equal(read_map(tmp_path / "map.png"), classes)


def test_a_painted_or_lossy_map_is_refused(tmp_path):
    Image.fromarray(PALETTE[draw(SHAPES)]).save(tmp_path / "painted.png")
    Image.fromarray(draw(SHAPES)).save(tmp_path / "lossy.jpg")
    for file in tmp_path.iterdir():
        with pytest.raises(PictureError, match="classes from 0 to 18"):
            read_map(file)


@pytest.mark.parametrize("part", PARTS)
def test_an_edit_changes_its_part_and_little_else(part):
    plain, adorned = draw(SHAPES), draw(ADORNED)
    taken = take_part(plain, part, adorned)
    assert where(taken, *PARTS[part]).sum() == where(adorned, *PARTS[part]).sum()
    assert (taken == plain)[~where(taken, *PARTS[part]) & ~where(plain, *PARTS[part])].all()
    removed = remove_part(adorned, part)
    assert not where(removed, *PARTS[part]).any()
    assert (removed == adorned)[~where(adorned, *PARTS[part])].all()


def test_edits_leave_a_face():
    plain, adorned = draw(SHAPES), draw(ADORNED)
    assert np.argwhere(where(take_part(plain, "mouth", adorned), "u_lip")).mean(0) == pytest.approx(
        (93, 64), abs=0.6
    )
    clear = adorned.copy()
    clear[58, 44] = CLASSES.index("r_eye")
    assert [CLASSES[x] for x in take_part(plain, "glasses", clear)[60, [48, 64]]] == [
        "r_eye",
        "eye_g",
    ]
    bare = remove_part(adorned, "glasses")
    assert [CLASSES[bare[60, x]] for x in (48, 64, 80)] == ["r_eye", "skin", "l_eye"]


def test_the_edit_command(cli, tmp_path):
    for name, shapes in {"a.png": SHAPES, "b.png": ADORNED}.items():
        map_image(draw(shapes)).save(tmp_path / name)
    edit = "pfhq", "edit", tmp_path / "a.png", "-o", tmp_path / "c.png"
    assert "no hat to remove" in cli(*edit, "--remove", "hat").err
    assert cli(*edit, "--take", "Hat", "--from", tmp_path / "b.png", "--remove", "hair").status == 0
    classes = read_map(tmp_path / "c.png")
    assert (where(classes, "hat").any(), where(classes, "hair").any()) == (True, False)
    assert "already exists" in cli(*edit, "--remove", "hair").err


def test_a_face_and_its_map_are_mirrored_together(tmp_path):
    classes = draw(SHAPES | {"ear_r": ADORNED["ear_r"]})
    map_image(classes).save(tmp_path / "map.png")
    Image.fromarray(255 * where(classes, "ear_r").astype(np.uint8)).save(tmp_path / "face.png")
    batch = MappedFaces([Example(tmp_path / "face.png", tmp_path / "map.png")], 128)[range(6)].on(
        "cpu"
    )
    maps = classes_of(batch.input).numpy()
    assert np.array_equal(where(maps, "ear_r"), batch.target[:, 0] == 1)
    assert len({each.tobytes() for each in maps}) == 2
    assert where(maps[:, 60, 48], "r_eye").all()


def test_a_map_survives_its_space():
    painted = to_batch([PALETTE[draw(ADORNED)]])
    space = Classes(GeneratorSettings(space="classes", side=128, stride=4))
    assert (space.decode(space.encode(painted)) == painted).all(1).float().mean() > 0.98


def test_sampling_ends_where_a_perfect_denoiser_points():
    sizes = {"side": 16, "stride": 2, "widths": (32,), "attention": (False,), "head_size": 32}
    model, face = Generator(GeneratorSettings(space="pixels", **sizes)), torch.rand(1, 3, 16, 16)
    model.forward = lambda *_: model.space.encode(face)
    torch.testing.assert_close(model.sample([3], steps=5), face, atol=0.02, rtol=0)


@pytest.mark.parametrize(("bias", "median"), [(1, 500), (3, 875)])
def test_time_steps_are_uniform_unless_biased(bias, median):
    generators = [torch.Generator().manual_seed(seed) for seed in range(2000)]
    steps = add_noise(torch.zeros(2000, 1, 1, 1), make_scheduler(), generators, bias).steps
    assert (steps.min() < 10, steps.max()) == (True, 999)
    assert int(steps.median()) == pytest.approx(median, abs=25)
