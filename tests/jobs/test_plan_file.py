"""`restore --plan`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import files_in
from PIL import Image, ImageSequence

from bfrffusion.models.compact.network import Compact


@pytest.fixture(autouse=True)
def quick_model(monkeypatch):
    monkeypatch.setattr(Compact, "forward", lambda _, faces, noise: 1 - faces)


@pytest.fixture
def report(cli, album):
    """Of a first run into `out`, with the entries collar.jpg, face.png and Großmutter."""
    assert cli("restore", album, "-o", "out", "--report", "report.json").status == 0
    return json.loads(Path("report.json").read_text())


def saved(report, encoding="utf-8"):
    Path("plan.json").write_text(json.dumps(report, indent=2, ensure_ascii=False), encoding)
    return "--plan", "plan.json"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_unedited_report_gives_the_same_files(cli, album, report, encoding):
    assert cli("restore", album, "-o", "again", *saved(report, encoding)).status == 0
    assert files_in("again") == files_in("out")
    assert "3 already done" in cli("restore", album, "-o", "out", *saved(report)).out


def test_only_the_edited_entry_counts_as_new_settings(cli, album, report):
    report[1]["faces"][0]["strength"] = 0.5
    command, before = ("restore", album, "-o", "out", *saved(report)), files_in("out")
    call = cli(*command)
    assert (call.status, "face.png was made with other settings" in call.err) == (1, True)
    assert "Restored 1 face in 1 file; 2 already done" in cli(*command, "--overwrite").out
    assert [name for name, file in files_in("out").items() if file != before[name]] == ["face.png"]
    assert "3 already done" in cli(*command).out
    assert "other settings" in cli("restore", album, "-o", "out").err


def test_a_box_alone_adds_a_face_and_the_new_report_gives_it_again(cli, report):
    report[1]["faces"] = [{"box": [80, 60, 100, 110]}]
    options = *saved(report), "--report", "new.json"
    assert "Restored 1 face" in cli("restore", "album/face.png", "-o", "a", *options).out
    cli("restore", "album/face.png", "-o", "b", "--plan", "new.json")
    assert files_in("a") == files_in("b")


def test_a_plan_follows_pictures_that_have_moved(cli, album, report):
    shutil.move(album, "elsewhere")
    assert cli("restore", "elsewhere", "-o", "again", *saved(report)).status == 0
    assert files_in("again") == files_in("out")


def test_a_plan_for_another_picture_names_its_entry(cli, report, portrait):
    Image.fromarray(portrait[:, ::-1]).save("album/face.png")
    Image.fromarray(portrait[10:]).save("album/new.png")
    call = cli("restore", "album", "-o", "again", *saved(report))
    assert "face.png: entry 2 of plan.json was made for another picture" in call.err
    assert "new.png: plan.json has no entry" in call.err
    assert (call.status, len(files_in("again"))) == (1, 2)


@pytest.mark.parametrize(
    ("change", "cause", "status"),
    [
        ({"strength": 5}, "strength must be", 2),
        ({"strength": "0"}, "strength must be", 2),
        ({"strength": True}, "strength must be", 2),
        ({"strength": None}, "strength must be", 2),
        ({"strenght": 0}, 'no field "strenght"', 2),
        ({"box": [1, 2, 3]}, "box must be", 2),
        ({"box": [1, 2, 3, float("nan")]}, "box must be", 2),
        ({"box": [1, 2, 3, 10**400]}, "box must be", 2),
        ({"landmarks": [[1, 2], [3]]}, "landmarks must be", 2),
        ({"landmarks": [[100, 100]] * 5}, "one spot", 2),
        ({"frame": 0}, "frame must be", 2),
        ({"box": [900, 0, 50, 50]}, "outside the picture", 1),
        ({"box": [0, 0, 20, 20]}, "outside the box", 1),
    ],
    ids=str,
)
def test_a_wrong_field_names_its_entry(cli, report, change, cause, status):
    report[1]["faces"][0] |= change
    call = cli("restore", "album/face.png", "-o", "again", *saved(report))
    assert "face 1 of entry 2 of plan.json" in call.err
    assert (call.status, cause in call.err, files_in("again")) == (status, True, {})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[{"input": "a.jpg", "faces": [],}]', "line 1 column"),
        ('[{"input": "a", "faces": [], "faces": []}]', '"faces" stands twice'),
        ('[{"input": "a", "faces": []}, {"input": "a", "faces": []}]', "are both for a"),
        ('[{"input": "a"}]', 'entry 1 of plan.json: it lacks "faces"'),
        ("[1]", "must be an object"),
    ],
)
def test_a_broken_file_is_explained(cli, album, text, cause):
    Path("plan.json").write_text(text)
    call = cli("restore", album, "-o", "out", "--plan", "plan.json")
    assert (call.status, cause in call.err) == (2, True)


def test_the_plan_is_not_replaced_by_the_report(cli, album, report):
    call = cli("restore", album, "-o", "out", "--plan", "report.json", "--report", "report.json")
    assert (call.status, "never overwritten" in call.err) == (2, True)


def test_each_page_follows_its_own_faces(cli, album, portrait):
    page = Image.fromarray(portrait)
    page.save("pages.tif", save_all=True, append_images=[page])
    cli("restore", "pages.tif", "-o", "out", "--scale", 1, "--report", "report.json")
    report = json.loads(Path("report.json").read_text())
    report[0]["faces"][0]["strength"] = 0
    assert cli("restore", "pages.tif", "-o", "again", "--scale", 1, *saved(report)).status == 0
    with Image.open("again/pages.tif") as result:
        assert [np.array_equal(p, page) for p in ImageSequence.Iterator(result)] == [True, False]
    report[0]["faces"][0]["frame"] = 3
    assert (
        "frame 3, but the file has 2" in cli("restore", "pages.tif", "-o", "c", *saved(report)).err
    )


def test_a_moving_picture_takes_its_report_back_but_no_edit(cli, album, portrait):
    first, second = (Image.fromarray(np.roll(portrait, shift, 1)) for shift in (0, 2))
    first.save("moving.png", save_all=True, append_images=[second])
    cli("restore", "moving.png", "-o", "out", "--report", "report.json")
    report = json.loads(Path("report.json").read_text())
    assert cli("restore", "moving.png", "-o", "again", *saved(report)).status == 0
    assert files_in("again") == files_in("out")
    for faces in ([], [report[0]["faces"][0] | {"strength": 0}]):
        call = cli("restore", "moving.png", "-o", "c", *saved([report[0] | {"faces": faces}]))
        assert ("cannot be planned" in call.err, files_in("c")) == (True, {})


@pytest.mark.parametrize("options", [("--steps", 7), ("--sampler", "dpm++")], ids=str)
def test_options_that_the_model_ignores_are_no_other_settings(cli, album, report, options):
    assert "3 already done" in cli("restore", album, "-o", "out", *options).out


def test_an_edited_report_is_replaced_only_on_request(cli, album, report):
    command = "restore", album, "-o", "out", "--report", "plan.json"
    saved(report)
    assert cli(*command).status == 0
    report[1]["faces"][0]["strength"] = 0
    saved(report)
    assert (cli(*command).status, json.loads(Path("plan.json").read_text())) == (2, report)


def test_the_centre_face_is_reported_alone_and_its_report_gives_it_again(cli, album, portrait):
    Image.fromarray(np.hstack([portrait[:, :190], portrait[:, 60:], 0 * portrait])).save("two.png")
    cli("restore", "two.png", "-o", "a", "--only-center-face", "--report", "report.json")
    (entry,) = json.loads(Path("report.json").read_text())
    assert [face["strength"] for face in entry["faces"] + entry["other_faces"]] == [1, 0]
    cli("restore", "two.png", "-o", "b", "--plan", "report.json", "--save-faces")
    assert files_in("b")["two.png"] == files_in("a")["two.png"]
    assert [path.name for path in Path("b/faces/restored").iterdir()] == ["two-02.png"]


def test_moved_copies_of_one_picture_keep_their_own_entries(cli, album, portrait):
    for name in ("x", "y"):
        Path("old", name).mkdir(parents=True)
        shutil.copy("album/face.png", f"old/{name}")
    cli("restore", "old", "-o", "out", "--report", "report.json")
    report = json.loads(Path("report.json").read_text())
    report[1]["faces"] = []
    shutil.move("old", "new")
    assert "y/face.png: no face" in cli("restore", "new", "-o", "b", *saved(report)).out
    assert files_in("b")["x/face.png"] == files_in("out")["x/face.png"]
