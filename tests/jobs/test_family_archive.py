"""A folder as people really keep one: nothing is passed over, moved, exposed or destroyed."""

import json
import os
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest
from helpers import files_in
from PIL import Image
from PIL.ExifTags import Base

from bfrffusion import files
from bfrffusion.files import sha256_of
from bfrffusion.media.kinds import kind_of


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    umask = os.umask(0o022)
    yield
    os.umask(umask)


def picture(name, width=4, kind=None, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (width, 2)).save(name, kind, **options)
    return Path(name)


def widths(folder):
    return {path.name: Image.open(path).width for path in Path(folder).glob("*.png")}


def test_pictures_are_known_by_their_contents_and_thumbnails_are_left_out(cli):
    names = {"IMG_0001", "download.jpg_large", "Christmas.1961"}
    for name in [*names, "@eaDir/a.jpg/SYNOPHOTO_THUMB_M.jpg", "Previews.lrdata/b.jpg"]:
        picture(f"in/{name}", kind="JPEG")
    Path("in/app.ts").write_text("Good morning")
    Path("in/DSC_1").write_bytes(b"FUJIFILMCCD-RAW 0201" + bytes(200))
    os.mkfifo("in/pipe")
    call = cli("restore", "in", "-o", "out", "--report", "report.json")
    assert (call.status, files_in("out").keys(), "DSC_1" in call.err) == (1, names, True)
    report = json.loads(Path("report.json").read_text())
    assert {Path(entry["input"]).name for entry in report} == names | {"DSC_1"}
    cli("restore", "in/Christmas.1961", "-o", "png", "--format", "png")
    assert files_in("png").keys() == {"Christmas.1961.png"}


@pytest.mark.parametrize(
    ("name", "start", "kind"),
    [
        ("tv.ts", (b"G" + bytes(187)) * 6, "video"),
        ("live.jpg", b"\0\0\0\x14ftypqt  ", "video"),
        ("phone", b"\0\0\0\x18ftypheic", "picture"),
        ("scan", b"P5\n# a scanner\n10 20\n255\n", "picture"),
        ("empty.jpg", b"", "picture"),
        ("empty.mp4", b"", "video"),
        ("song.m4a", b"\0\0\0\x18ftypmp42", None),
        ("go.mod", b"module a", None),
        ("notes", b"BMW, 1972", None),
        ("rooms", b"P1 is the kitchen", None),
    ],
)
def test_what_a_file_is_taken_for(name, start, kind):
    Path(name).write_bytes(start)
    assert kind_of(Path(name)) == kind


@pytest.mark.parametrize(
    ("folder", "mode", "wanted"),
    [(0o755, 0o644, 0o644), (0o755, 0o440, 0o640), (0o755, 0o777, 0o644), (0o700, 0o644, 0o600)],
)
def test_a_result_has_its_inputs_time_and_is_no_more_readable(cli, restorer, folder, mode, wanted):
    (source := picture("in/a.png")).chmod(mode)
    source.parent.chmod(folder)
    os.utime(source, (0, 86400))
    cli("restore", "in", "-o", "out", "--scale", 2, "--compare")
    restorer.restore(source, 2).save("saved.tif")
    for status in map(os.stat, ["out/a.png", "out/compare/a.png", "saved.tif"]):
        assert (stat.S_IMODE(status.st_mode), status.st_mtime) == (wanted, 86400)


def test_an_original_in_the_output_folder_is_kept(cli):
    picture("album/scans/a.png", 1)
    for width, kept in [(2, "a (kept).png"), (3, "a (kept 2).png")]:
        picture("album/a.png", width)
        assert kept in cli("restore", "album/scans", "-o", "album", "--overwrite").out
    cli("restore", "album/scans", "-o", "album", "--overwrite", "--scale", 4)
    assert widths("album") == {"a.png": 4, "a (kept).png": 2, "a (kept 2).png": 3}


def test_no_command_destroys_a_file_of_the_users(cli):
    picture("clean/a.png", 32)
    mine = picture("album/a.png").read_bytes()
    Path("notes.txt").write_text("mine")
    cli("degrade", "clean", "-o", "album", "--overwrite")
    cli("restore", "clean", "-o", "out", "--report", "notes.txt", "--overwrite")
    assert (widths("album"), Path("album/a.png.kept").read_bytes()) == ({"a.png": 32}, mine)
    assert Path("notes (kept).txt").read_text() == "mine"


def test_a_number_stays_with_its_result_as_files_come_and_go(cli):
    def restore():
        options = "--format", "png", "--compare", "--overwrite"
        assert cli("restore", "in", "-o", "out", *options).status == 0
        assert widths("out/compare") == {name: 2 * width for name, width in widths("out").items()}
        return widths("out")

    picture("in/a.jpg", 1), picture("in/a.tif", 2)
    assert restore() == (before := {"a.png": 1, "a-2.png": 2})
    picture("in/a.bmp", 3), picture("in/a-2.png", 4)
    assert restore() == (before := before | {"a-3.png": 3, "a-2-2.png": 4})
    Path("in/a.jpg").unlink(), Path("in/a.bmp").unlink()
    assert restore() == before


def test_a_comparisons_number_stays_too(cli):
    picture("in/a.jpg", 1)
    cli("restore", "in", "-o", "out", "--compare")
    picture("in/a.bmp", 2)
    assert cli("restore", "in", "-o", "out", "--compare").status == 0
    assert widths("out/compare") == {"a.png": 2, "a-2.png": 4}


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ((), "6ad70b625280c79b20f852fe742e991e6b0d1ad10c72378235e28bd35efe7232"),
        (
            ("--format", "png", "--steps", 10),
            "80376bcb9872a4c02c4d9a101f72034bdb3dc884ee1803c493833220b02710d5",
        ),
    ],
)
def test_results_of_the_first_release_count_as_done(cli, options, settings):
    source, result = picture("in/a.png"), picture("out/a.png", 8)
    Path("out/.bfrffusion").mkdir()
    with closing(sqlite3.connect("out/.bfrffusion/ledger.sqlite")) as ledger, ledger:
        columns = "name BLOB, digest, input, settings, faces, PRIMARY KEY (name, digest)"
        ledger.execute(f"CREATE TABLE files ({columns})")
        ledger.execute("PRAGMA user_version = 1")
        row = b"a.png", sha256_of(result), sha256_of(source), settings, "[]"
        ledger.execute("INSERT INTO files VALUES (?, ?, ?, ?, ?)", row)
    call = cli("restore", "in", "-o", "out", *options)
    assert (call.status, widths("out")) == (0, {"a.png": 8})
    assert "1 already done" in call.out
    assert "newer one, add --overwrite" in call.out
    cli("restore", "in", "-o", "out", *options, "--overwrite")
    call = cli("restore", "in", "-o", "out", *options, "--overwrite")
    assert (widths("out"), "1 already done" in call.out) == ({"a.png": 4}, True)
    assert "newer" not in call.out


def test_files_differ_on_a_drive_without_inode_numbers(cli, monkeypatch):
    picture("in/1/a.png"), picture("in/2/b.png")
    real = Path.stat

    def without_inode(path, **options):
        status = real(path, **options)
        times = {name: getattr(status, name) for name in ("st_atime_ns", "st_mtime_ns")}
        return os.stat_result((status[0], 0, *status[2:]), times)

    monkeypatch.setattr(Path, "stat", without_inode)
    assert files.identity(Path("in/1/../2")) == files.identity(Path("in/2"))
    assert "2 without a face" in cli("restore", "in", "-o", "out").out
    assert "2 already done" in cli("restore", "in", "-o", "out").out
    assert cli("restore", "in", "-o", "in", "--overwrite").err.count("never overwritten") == 2


XMP = """<x:xmpmeta xmlns:x="adobe:ns:meta/"><d xmlns:tiff="http://ns.adobe.com/tiff/1.0/"
 xmlns:r="http://www.metadataworkinggroup.com/schemas/regions/"
 xmlns:a="http://ns.adobe.com/xmp/sType/Area#" tiff:Orientation="{}" tiff:ImageWidth="4">
<r:Area a:x="0.25" a:y="0.5" a:w="0.2" a:h="0.4"/>Oma</d></x:xmpmeta>"""


@pytest.mark.parametrize(("in_sidecar", "remaining"), [(6, 1), (3, 6)])
def test_sidecars_go_along_and_stay_true(cli, in_sidecar, remaining):
    (exif := Image.Exif())[Base.Orientation] = 6
    picture("in/a.jpg", exif=exif)
    Path("in/a.XMP").write_text(XMP.format(in_sidecar))
    record = {"title": "a.jpg", "width": "4", "height": "2", "people": [{"name": "Großmutter"}]}
    Path("in/a.jpg.json").write_text(json.dumps(record))
    Path("in/a.aae").write_text("edits")
    call = cli("restore", "in", "-o", "out", "--scale", 2, "--format", "png")
    made = files_in("out")
    assert made.keys() == {"a.png", "a.XMP", "a.png.json", "a.aae"}
    assert json.loads(made["a.png.json"]) == record | {"title": "a.png", "height": "8"}
    assert (made["a.aae"], "Apple's edits" in call.out) == (b"edits", True)
    for part in f'Orientation="{remaining}"', 'x="0.5" a:y="0.25" a:w="0.4"', "Oma":
        assert part in made["a.XMP"].decode()
    assert b"ImageWidth" not in made["a.XMP"]


def test_a_sidecar_follows_its_source_until_the_copy_is_edited(cli):
    picture("in/a.png")
    for text in "first", "second":
        Path("in/a.xmp").write_text(text)
        assert cli("restore", "in", "-o", "out").status == 0
        assert Path("out/a.xmp").read_text() == text
    Path("out/a.xmp").write_text("tagged here")
    call = cli("restore", "in", "-o", "out")
    assert (call.status, "stays as it is" in call.out) == (0, True)
    assert Path("out/a.xmp").read_text() == "tagged here"


def test_a_result_beside_its_input_gets_a_sidecar_of_its_own(cli):
    picture("a.jpg")
    Path("a.xmp").write_text(XMP.format(1))
    cli("restore", "a.jpg", "-o", ".", "--format", "png", "--scale", 2, "--overwrite")
    assert Path("a.xmp").read_text() == XMP.format(1)
    assert "Oma" in Path("a.png.xmp").read_text()
