import hashlib
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import files_in
from PIL import Image

from bfrffusion.cli.console import say
from bfrffusion.models import loading
from bfrffusion.models.compact.network import Compact


def test_a_folder_keeps_its_names_subfolders_and_formats(cli, album):
    call = cli("restore", album, "-o", "out")
    assert (call.status, call.err) == (0, "")
    assert files_in("out").keys() == {"face.png", "collar.jpg", "1961/Großmutter [b].JPG"}
    with Image.open("out/1961/Großmutter [b].JPG") as result:
        assert (result.format, result.size, result.info["dpi"]) == ("JPEG", (512, 512), (300, 300))
    assert files_in("out")["collar.jpg"] == files_in(album)["collar.jpg"]
    assert "collar.jpg: no face found" in call.out
    assert "Restored 2 faces in 2 files; 1 without a face" in call.out


def test_report_comparison_and_crops(cli, album):
    options = "--report", "report.json", "--compare", "--save-faces", "--scale", 1
    assert cli("restore", "album/face.png", "-o", "out", *options).status == 0
    (entry,) = json.loads(Path("report.json").read_text())
    (face,) = entry.pop("faces")
    del entry["checksum"]
    assert entry == {
        "input": str(album / "face.png"),
        "output": str(Path("out/face.png")),
        "error": None,
        "sha256": hashlib.sha256(files_in(album)["face.png"]).hexdigest(),
    }
    x, y, width, height = face["box"]
    assert all(x < px < x + width and y < py < y + height for px, py in face["landmarks"])
    assert (len(face["landmarks"]), 0.8 <= face["score"] <= 1) == (5, True)
    halves = np.hstack([Image.open("album/face.png"), Image.open("out/face.png")])
    assert np.array_equal(Image.open("out/compare/face.png"), halves)
    for kind in ("original", "restored"):
        assert Image.open(f"out/faces/{kind}/face-01.png").size == (512, 512)


def test_each_bad_input_gets_one_line_and_the_rest_goes_on(cli, album):
    good = files_in(album)
    bad = {
        "a-empty.png": (b"", "empty"),
        "b-words.jpg": (b"hello", "not a picture"),
        "c-short.png": (good["face.png"][:9000], "cut short"),
        "d-short.jpg": (good["collar.jpg"][:-500], "cut short"),
        "e-phone.heic": (b"\0\0\0\x18ftypheic", "cut short"),
    }
    for name, (content, _) in bad.items():
        (album / name).write_bytes(content)
    call = cli("restore", album, "lost.jpg", "-o", "out", "--report", "report.json")
    causes = {name: cause for name, (_, cause) in bad.items()} | {"lost.jpg": "no such file"}
    assert call.status == 1
    for line, (name, cause) in zip(call.err.splitlines(), causes.items(), strict=True):
        assert line.count(name) == 1
        assert cause in line.partition(": ")[2]
    assert len(files_in("out")) == 3
    failed = [entry for entry in json.loads(Path("report.json").read_text()) if entry["error"]]
    assert [(Path(entry["input"]).name, entry["output"]) for entry in failed] == [
        (n, None) for n in causes
    ]


def test_a_failed_restoration_leaves_no_result(cli, album, monkeypatch):
    def run_out_of_memory(*_):
        raise RuntimeError("out of memory")

    monkeypatch.setattr(Compact, "forward", run_out_of_memory)
    call = cli("restore", album, "-o", "out")
    assert (call.status, call.err.count("out of memory")) == (1, 2)
    assert files_in("out").keys() == {"collar.jpg"}


@pytest.mark.parametrize("output", ["album", "album/1961/..", "link"])
def test_inputs_are_never_overwritten(cli, album, output):
    Path("link").symlink_to(album)
    before = files_in(album)
    call = cli("restore", album, "-o", output, "--overwrite")
    assert (call.status, call.err.count("never overwritten")) == (1, 3)
    assert files_in(album) == before


def test_one_inputs_result_does_not_replace_another_input(cli, album, portrait):
    Image.fromarray(portrait).save("face.jpg")
    before = files_in(album)
    cli("restore", "face.jpg", "album/face.png", "-o", album, "--format", "png", "--overwrite")
    assert files_in(album)["face.png"] == before["face.png"]


def test_existing_files_are_replaced_only_on_request(cli, album):
    Path("out").mkdir()
    Path("out/face.png").write_text("mine")
    call = cli("restore", "album/face.png", "-o", "out")
    assert (call.status, "--overwrite" in call.err, files_in("out")) == (
        1,
        True,
        {"face.png": b"mine"},
    )
    assert cli("restore", "album/face.png", "-o", "out", "--overwrite").status == 0
    assert Image.open("out/face.png").size == (512, 512)
    assert Path("out/face (kept).png").read_text() == "mine"


def test_two_inputs_never_share_a_result(cli, tmp_path):
    widths = {"a.bmp": 1, "a.png": 2, "a-2.png": 3, "A.tif": 4}
    for name, width in widths.items():
        Image.new("L", (width, 1)).save(tmp_path / name)
    inputs = [tmp_path / name for name in widths]
    assert (
        cli("restore", *inputs, inputs[0], "-o", tmp_path / "out", "--format", ".PNG").status == 0
    )
    results = {path.name: Image.open(path).width for path in (tmp_path / "out").glob("*.png")}
    assert results == {"a.png": 1, "a-3.png": 2, "a-2.png": 3, "A-4.png": 4}


def test_an_output_folder_inside_the_input_is_not_read_back(cli, album):
    for _ in range(2):
        assert cli("restore", album, "-o", "album/out", "--overwrite").status == 0
    assert len(files_in("album/out")) == 3


@pytest.mark.parametrize(
    "options",
    [
        ("--scale", 0),
        ("--strength", 1.5),
        ("--format", "pdf"),
        ("--device", "tpu"),
        ("--steps", 0),
        ("--sampler", "euler"),
        ("--aligned", "--scale", 2),
        ("--detector", "absent.onnx"),
        ("--report", "album/face.png"),
        ("--report", "album/notes.txt"),
        ("--report", "out"),
    ],
    ids=str,
)
def test_a_wrong_call_exits_with_2_before_any_work(cli, album, options):
    call = cli("restore", album, "-o", "out", *options)
    assert (call.status, bool(call.err), Path("out").exists()) == (2, True, False)


def test_originals_in_an_output_folder_inside_the_input_stay(cli, album, portrait):
    Image.fromarray(portrait[::2]).save("album/1961/face.png")
    original = files_in(album)["1961/face.png"]
    call = cli("restore", album, "-o", "album/1961", "--overwrite")
    assert (call.status, "no earlier result" in call.err) == (1, True)
    assert files_in(album)["1961/face.png"] == original


def test_a_name_that_the_terminal_cannot_show_is_escaped(monkeypatch):
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    say("祖ß")
    assert stream.buffer.getvalue().strip() == b"\\u7956\xdf"


def test_a_files_name_cannot_steer_the_terminal(cli, album):
    assert (
        cli("restore", "\x1b[2J\n.png", "-o", "out").err
        == "\\x1b[2J\\n.png: no such file or folder.\n"
    )


def test_a_network_is_read_only_when_a_picture_needs_it(cli, album, monkeypatch):
    def read_for(*options):
        read.clear()
        assert cli("restore", "album/collar.jpg", *options).status == 0
        return [name for name in read if name in ("background", "repair")]

    read, real = [], loading.read_weights
    monkeypatch.setattr(loading, "read_weights", lambda path: read.append(path.stem) or real(path))
    assert read_for("-o", "same") == ["repair"]  # for the hint
    assert read_for("-o", "same") == []
    assert read_for("-o", "larger", "--scale", 2) == ["background", "repair"]


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["restore", "--help"], {"torch", "cv2", "numpy"}),
        (
            ["restore", "album", "-o", "out"],
            {"diffusers", "accelerate", "torchvision", "lpips", "sympy"},
        ),
    ],
)
@pytest.mark.slow
def test_commands_load_only_what_they_need(album, arguments, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "bfrffusion", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in loaded
    assert not loaded & unwanted
