from itertools import count
from pathlib import Path

import numpy as np
import pytest
from helpers import files_in, largest_difference, manifest
from PIL import Image

from bfrffusion.data import aligned_sets
from bfrffusion.files import sha256_of


def test_faces_are_those_that_restore_cuts_out_and_a_second_run_does_nothing(
    cli, album, restorer, monkeypatch
):
    (album / "collar.jpg").rename("collar.jpg")
    call = cli("align", album, "collar.jpg", "-o", "out")
    assert (call.status, "2 faces from 3 files; 1 without a face" in call.out) == (0, True)
    assert "--min-size 256" in call.out
    rows = manifest(Path("out"))
    assert [row["file"] for row in rows] == ["1961/Großmutter [b]-01.png", "face-01.png"]
    (face,) = restorer.restore(album / "face.png").faces
    assert largest_difference(Image.open("out/face-01.png"), face.original) == 0
    eyes = np.linalg.norm(face.landmarks[0] - face.landmarks[1])
    assert abs(int(rows[1]["size"]) / (eyes * 512 / 126) - 1) < 0.1

    before = files_in("out")
    Path("out/face-01.png").rename("moved.png")
    assert cli("align", album, "-o", "out").status == 0
    assert "with other settings" in cli("align", album, "-o", "out", "--size", 64).err
    monkeypatch.setattr(aligned_sets, "read_picture", None)
    assert (cli("align", album, "-o", "out").status, files_in("out")) == (0, before)


def test_small_faces_broken_files_and_faces_at_an_edge(cli, album, portrait):
    Image.fromarray(portrait[:, 80:]).resize((352, 512)).save(album / "edge.png")
    Image.fromarray(portrait[:, :150]).resize((300, 512)).save(album / "half.png")
    (album / "cut.png").write_bytes((album / "face.png").read_bytes()[:999])
    call = cli("align", album, "-o", "out", "--min-size", 256, "--size", 128)
    assert (call.status, "cut.png" in call.err, "2 faces under" in call.out) == (1, True, True)
    assert "1 face cut off" in call.out
    (row,) = manifest(Path("out"))
    assert Image.open(Path("out", row["file"])).size == (128, 128)
    assert 0.1 < float(row["outside"]) < 0.4


def test_a_split_keeps_copies_together_and_cannot_be_changed(cli, tmp_path, portrait, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos/copies").mkdir(parents=True)
    for number in range(6):
        for folder in "photos", "photos/copies":
            Image.fromarray(portrait[number:]).save(f"{folder}/{number}.bmp")
    assert cli("align", "photos", "-o", "set", "--size", 32, "--test-share", 0.5).status == 0
    parts = [{file.name for file in Path("set", p).rglob("*.png")} for p in ("train", "test/hq")]
    assert (all(parts), parts[0] & parts[1], len(parts[0] | parts[1])) == (True, set(), 6)
    before = files_in("set")
    for share in 0, 1:
        call = cli("align", "photos", "-o", "set", "--size", 32, "--test-share", share)
        assert (call.status, "use a new folder" in call.err, files_in("set")) == (1, True, before)


@pytest.mark.parametrize("share", [0, 1])
def test_a_new_photo_with_the_same_stem_renames_no_face(cli, album, portrait, share):
    arguments = "align", album, "-o", "out", "--size", 32, "--test-share", share
    assert cli(*arguments).status == 0
    before = files_in("out")
    Image.fromarray(portrait[8:]).save(album / "face.bmp")  # which is listed before face.png
    assert [cli(*arguments).status for _ in range(2)] == [0, 0]
    sources = {Path(row["source"]).name: Path(row["file"]).name for row in manifest(Path("out"))}
    assert (sources["face.png"], sources["face.bmp"]) == ("face-01.png", "face-2-01.png")
    del before["manifest.csv"]
    assert before.items() < files_in("out").items()
    assert len(files_in("out")) == len(before) + 2


def test_a_photo_that_is_tagged_later_stays_in_its_part(cli, tmp_path, portrait, monkeypatch):
    def tag_until(belongs_in_test):
        for number in count():
            Image.fromarray(portrait).save("a.jpg", comment=f"Aunt {number}")
            if (sha256_of(Path("a.jpg"))[0] < "8") == belongs_in_test:
                return

    monkeypatch.chdir(tmp_path)
    arguments = "align", "a.jpg", "--size", 32, "--test-share", 0.5, "--overwrite", "-o"
    tag_until(belongs_in_test=True)
    cli(*arguments, "set")
    tag_until(belongs_in_test=False)
    assert [cli(*arguments, folder).status for folder in ("set", "fresh")] == [0, 0]
    assert files_in("fresh").keys() == {"train/a-01.png", "manifest.csv"}
    assert files_in("set").keys() == {"test/hq/a-01.png", "manifest.csv"}
    again = cli(*arguments, "set")
    assert (again.status, again.err) == (0, "")


def test_nothing_of_the_users_is_replaced(cli, album):
    assert "a folder of their own" in cli("align", album, "-o", album).err
    Path("out").mkdir()
    Path("out/face-01.png").write_text("mine")
    assert "already exists" in cli("align", album / "face.png", "-o", "out").err
    assert cli("align", album / "face.png", "-o", "out", "--overwrite").status == 0
    assert Path("out/face-01.png.kept").read_text() == "mine"
    Path("out/manifest.csv").write_text("mine")
    assert cli("align", album, "-o", "out", "--overwrite").status == 2
