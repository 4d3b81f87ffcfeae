import shutil

import numpy as np
import pytest
from helpers import manifest, psnr
from PIL import Image

from bfrffusion.data.degradation import PRESETS, Damage


@pytest.fixture
def clean(tmp_path, astronaut):
    (tmp_path / "clean/sub").mkdir(parents=True)
    Image.fromarray(astronaut).save(tmp_path / "clean/a.png")
    Image.fromarray(astronaut[:100, :80]).save(tmp_path / "clean/sub/b.JPG")
    return tmp_path / "clean"


@pytest.mark.parametrize("preset", ["paper", "mild", "severe"])
def test_the_manifest_holds_what_was_done(cli, clean, astronaut, tmp_path, preset):
    assert cli("degrade", clean, "-o", tmp_path / "lq", "--preset", preset).status == 0
    first, second = manifest(tmp_path / "lq")
    assert (second["file"], second["source"]) == ("sub/b.png", "sub/b.JPG")
    assert Image.open(tmp_path / "lq/sub/b.png").size == (80, 100)
    values = {key: float(first[key]) for key in ("sigma", "scale", "noise")}
    for key, value in values.items():
        low, high = getattr(PRESETS[preset], key)
        assert low <= value <= high
    # With other noise, the result is as far from two draws as they are from each other.
    damage = Damage(**values, quality=int(first["quality"]))
    one, two = (damage.apply(astronaut, np.random.default_rng(seed)) for seed in (1, 2))
    assert psnr(Image.open(tmp_path / "lq/a.png"), one) == pytest.approx(psnr(one, two), abs=1)


def test_a_face_depends_on_its_name_and_the_seed_alone(cli, clean, tmp_path):
    def face(output, *options):
        assert cli("degrade", clean, "-o", tmp_path / output, *options).status == 0
        return (tmp_path / output / "a.png").read_bytes()

    first = face("first")
    shutil.copy(clean / "a.png", clean / "0.png")
    assert first == face("second") == face("first") != face("third", "--seed", 1)
    assert (tmp_path / "second/0.png").read_bytes() != first


def test_nothing_is_lost(cli, clean):
    assert cli("degrade", clean, "-o", clean, "--overwrite").status == 2
    assert cli("degrade", clean, "-o", clean / "lq").status == 0
    before = manifest(clean / "lq")
    assert "--overwrite" in cli("degrade", clean, "-o", clean / "lq", "--seed", 1).err
    assert manifest(clean / "lq") == before
    (clean / "broken.png").touch()
    call = cli("degrade", clean, "-o", clean / "lq", "--seed", 1, "--overwrite")
    assert (call.status, "broken.png" in call.err) == (1, True)
    assert [row["seed"] for row in manifest(clean / "lq")] == ["1", "1"]


def test_a_large_face_is_damaged_as_much(cli, clean, tmp_path):
    (large := tmp_path / "large").mkdir()
    Image.open(clean / "a.png").resize((1024, 1024), Image.NEAREST).save(large / "a.png")
    for folder in (clean, large):
        cli("degrade", folder, "-o", tmp_path / f"{folder.name}-lq")
    assert (
        psnr(
            *(Image.open(tmp_path / f"{x}-lq/a.png").resize((512, 512)) for x in ("clean", "large"))
        )
        > 45
    )


def test_a_second_source_adds_to_the_manifest(cli, clean, faces, tmp_path):
    for source in (clean, faces):
        cli("degrade", source, "-o", tmp_path / "lq")
    assert len(manifest(tmp_path / "lq")) == 8


def test_clean_faces_are_only_resized(cli, faces, tmp_path):
    cli("degrade", faces, "-o", tmp_path, "--preset", "clean", "--size", 32)
    assert psnr(Image.open(tmp_path / "0.png"), Image.open(faces / "0.png").reduce(2)) > 50


def test_finished_faces_are_not_made_again_even_if_the_ledger_is_gone(cli, clean, tmp_path):
    def dates():
        assert cli("degrade", clean, "-o", tmp_path / "lq").status == 0
        return [path.stat().st_mtime_ns for path in sorted(tmp_path.glob("lq/**/*.png"))]

    first = dates()
    assert dates() == first
    shutil.rmtree(tmp_path / "lq/.bfrffusion")  # as 0.1.0 left its folders
    assert dates() == first


def test_restore_takes_a_damaged_set_inside_its_input(cli, tmp_path):
    (tmp_path / "set/hq").mkdir(parents=True)
    Image.new("L", (32, 32)).save(tmp_path / "set/hq/a.png")
    cli("degrade", tmp_path / "set/hq", "-o", tmp_path / "set/lq")
    assert "2 without a face" in cli("restore", tmp_path / "set", "-o", tmp_path / "out").out
