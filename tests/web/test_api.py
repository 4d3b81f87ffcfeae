"""The page's server, by plain requests."""

import gc
import io
import json
import sys
import time
import weakref
import zipfile
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from urllib.parse import unquote

import numpy as np
import pytest
from helpers import largest_difference, psnr
from PIL import Image, ImageCms
from visiting import Client, eventually, pixels_of

from bfrffusion import Plan, PlannedFace, Restorer
from bfrffusion.errors import ModelError
from bfrffusion.media.picture import Picture
from bfrffusion.models.detector.finder import FaceFinder
from bfrffusion.repair import scratches
from bfrffusion.web import albums, catalogue, worker
from bfrffusion.web.albums import Albums, Limits
from bfrffusion.web.edits import Edit, Settings
from bfrffusion.web.photo import Photo


def test_two_visitors_at_once_reach_only_their_own_photos(address, face, collar):
    ann, ben = Client(address), Client(address)
    with ThreadPoolExecutor() as pool:
        list(pool.map(Client.add, (ann, ben), ("same", "same"), (face, collar)))
    ann.add("hers", face)
    hers = ann.result("hers")
    assert ben.result("same") == collar.read_bytes()
    assert ann.result("same") == hers
    assert list(ben.photos()) == ["same"]

    assert ann.ask("GET", "photos/hers/faces/found-0").status == 200
    for method, path in ("GET", "file"), ("GET", "faces/found-0"), ("POST", "resume"):
        assert ben.ask(method, f"photos/hers/{path}").status == 404
    assert ben.view("hers", "before", 0, 0, 9, 9).status == 404
    assert ben.ask("PUT", "photos/hers/edit", {"model": "own", "strength": 0}).status == 404
    assert zipfile.ZipFile(io.BytesIO(ben.ask("GET", "album/archive").body)).namelist() == [
        "collar.jpg"
    ]
    ben.ask("DELETE", "photos/hers")
    ben.ask("DELETE", "album")
    assert ann.result("hers") == hers
    assert ann.ask("GET", "photos/hers/file", authorization="").status == 401


def test_visitors_take_turns_and_stop_only_their_own_work(address, model, face):
    ann, ben = Client(address), Client(address)
    model.free.clear()
    ann.add("first", face)
    eventually(lambda: model.calls)
    ann.add("second", face)
    ben.add("his", face)
    ann.ask("DELETE", "photos/first")
    eventually(lambda: ben.photos()["his"]["state"] == "working")
    assert ann.photos()["second"]["state"] == "waiting"
    ann.ask("POST", "album/stop")
    model.free.set()
    assert (ben.settled("his")["state"], ann.settled("second")["state"]) == ("done", "stopped")


def test_a_download_is_the_file_that_the_library_saves(client, model, pair, tmp_path):
    client.add("a", pair)
    restorer = Restorer(model)
    restorer.restore(pair).save(tmp_path / "whole.png")
    assert client.result("a") == (tmp_path / "whole.png").read_bytes()

    client.edit("a", scale=1, strength=0.5, faces={"found-1": {"skipped": True}})
    plan = restorer.plan(pair)
    plan.faces[1].strength = 0
    restorer.restore(pair, 1, plan=plan, strength=0.5).save(tmp_path / "edited.png")
    assert client.result("a") == (tmp_path / "edited.png").read_bytes()


def test_a_strength_changes_without_the_model_and_every_view_agrees(client, model, pair):
    client.add("a", pair)
    seen = [pixels_of(client.result("a"))]
    for faces in {}, {"found-0": {"strength": 1}}, {"found-0": {"skipped": True}}, {}:
        client.edit("a", strength=0.4, faces=faces)
        seen.append(saved := pixels_of(client.result("a")))
        whole = pixels_of(client.view("a", "after", 0, 0, 320, 160).body)
        part = pixels_of(client.view("a", "after", 60, 50, 250, 120).body)
        assert psnr(whole, saved) > 38 > psnr(whole, seen[-2])
        assert psnr(part, saved[100:240, 120:500]) > 38
    assert model.calls == 2


@pytest.mark.parametrize("mode", ["L", "I;16", "RGBA"])
def test_grey_deep_and_transparent_photos_are_shown_and_keep_their_kind(client, face, mode):
    image = Image.open(face).convert("RGBA" if mode == "RGBA" else "L")
    if mode == "I;16":
        image = Image.fromarray(np.asarray(image).astype(np.uint16) * 257)
    elif mode == "RGBA":
        image.paste((0, 0, 0, 0), (0, 0, 16, 16))
    image.save(face)
    client.add("a", face)
    saved = Image.open(io.BytesIO(client.result("a")))
    assert saved.mode == mode
    middle = np.asarray(saved)[100:200, 100:200] // (257 if mode == "I;16" else 1)
    view = pixels_of(client.view("a", "after", 50, 50, 100, 100).body)
    assert psnr(view, np.atleast_3d(middle)[..., :3]) > 36


def test_a_view_has_the_colour_profile_and_no_other_metadata(client, face):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.open(face).save(face, icc_profile=profile, exif=Image.open(face).getexif())
    client.add("a", face)
    answer = client.view("a", "before", 0, 0, 160, 160, side=40)
    view = Image.open(io.BytesIO(answer.body))
    assert (view.size, view.info["icc_profile"], dict(view.getexif())) == ((40, 40), profile, {})
    assert answer.headers["cache-control"] == "no-store"


def test_marked_faces_keep_their_own_strengths_in_any_order(client, model, collar):
    left, right = (10, 5, 40, 45), (190, 5, 40, 45)
    client.add("a", collar)
    client.edit("a", marked={"r": right, "l": left}, faces={"r": {"skipped": True}})
    assert [face["key"] for face in client.settled("a")["result"]["faces"]] == ["l", "r"]
    plan = Plan([PlannedFace(left), PlannedFace(right, strength=0)])
    Restorer(model).restore(collar, plan=plan).save(expected := collar.with_stem("expected"))
    assert largest_difference(pixels_of(client.result("a")), Image.open(expected)) == 0
    client.edit("a", marked={})
    assert client.result("a") == collar.read_bytes()


@pytest.fixture
def crack(monkeypatch):
    """A finder that sees a crack across every photo, whatever the weights would say."""
    found = np.zeros((160, 160), bool)
    found[150:153] = True
    monkeypatch.setattr(scratches, "find", lambda pixels, *_: found)
    return found


def test_strokes_add_to_and_erase_from_what_is_found(client, model, face, crack):
    def expect_result(repair, mask):
        expected = Restorer(model).restore(face, 1, plan=plan, repair=repair, mask=mask)
        assert np.array_equal(pixels_of(client.result("a")), expected.image)
        overlay = Image.open(io.BytesIO(client.view("a", "mask", 0, 0, 160, 160).body))
        assert np.array_equal(np.asarray(overlay.convert("RGBA"))[..., 3] > 0, expected.mask)

    plan = Restorer(model).restore(face, repair=["scratches"]).plan
    client.add("a", face)
    client.edit("a", scale=1, repairs=["scratches"])
    expect_result(["scratches"], None)

    line = {"erase": False, "radius": 0.5, "points": [[10.5, 5.5], [30.5, 5.5]]}
    painted = np.zeros_like(crack)
    painted[5, 10:31] = True
    client.edit("a", strokes=[line])
    expect_result(["scratches"], painted)

    rubs = [{"erase": True, "radius": 0.5, "points": [[20.5, y], [20.5, 159]]} for y in (0, 99)]
    client.edit("a", strokes=[rubs[0], line, rubs[1]])
    rest = crack | painted
    rest[150:153, 20] = False
    expect_result([], rest)


def test_a_skipped_face_stays_skipped_when_a_repair_finds_other_faces(client, pair, monkeypatch):
    client.add("a", pair)
    first, second = (face["key"] for face in client.settled("a")["result"]["faces"])
    client.edit("a", scale=1, faces={second: {"skipped": True}})
    client.settled("a")
    find = FaceFinder.__call__
    monkeypatch.setattr(FaceFinder, "__call__", lambda *arguments: find(*arguments)[1:])
    client.edit("a", repairs=["halftone"])
    assert [face["key"] for face in client.settled("a")["result"]["faces"]] == [second]
    assert np.array_equal(pixels_of(client.result("a")), Image.open(pair))

    client.edit("a", marked={"mine": [40, 30, 80, 100]})
    client.settled("a")
    monkeypatch.undo()
    client.edit("a", repairs=[])
    assert [face["key"] for face in client.settled("a")["result"]["faces"]] == ["mine", second]
    client.edit("a", marked={})
    assert [face["key"] for face in client.settled("a")["result"]["faces"]] == [first, second]


def test_a_new_mark_or_size_does_not_restore_the_other_faces_again(client, model, face):
    client.add("a", face)
    client.settled("a")
    client.edit("a", scale=1, marked={"new": [0, 130, 28, 28]})
    assert len(client.settled("a")["result"]["faces"]) == model.calls == 2


def test_the_archive_has_every_name_once_and_no_folders(client, face, collar):
    names = ["a.png", "A.png", "../../up.png", "C:\\x\\<b>ß.png", ".."]
    for number, name in enumerate(names):
        client.add(number, face if number == 0 else collar, name, modified=1e9 * number)
    results = [client.result(str(number)) for number in range(len(names))]
    archive = zipfile.ZipFile(io.BytesIO(client.ask("GET", "album/archive").body))
    assert archive.namelist() == ["a.png", "A-2.png", "up.png", "<b>ß.png", "photo"]
    assert [archive.read(name) for name in archive.namelist()] == results
    assert [entry.date_time[0] for entry in archive.infolist()[:3]] == [1980, 2001, 2033]


def test_a_photo_that_is_left_out_of_the_archive_is_named(client, model, face, collar):
    client.add("a", collar)
    client.settled("a")
    model.free.clear()
    client.add("b", face)
    answer = client.ask("GET", "album/archive")
    assert zipfile.ZipFile(io.BytesIO(answer.body)).namelist() == ["collar.jpg"]
    assert unquote(answer.headers["notices"]) == "Left out Großmutter.png: it is not restored yet."


@pytest.mark.parametrize(
    "change",
    [
        {"strength": 1.5},
        {"strength": float("nan")},
        {"scale": 9},
        {"repairs": ["mould"]},
        {"strokes": [{"erase": False, "radius": 2, "points": []}]},
        {"model": "/etc/model.pth"},
        {"model": "owner/name"},
        {"model": "detector"},
        {"marked": {"a": [900, 0, 10, 10]}},
        {"marked": {"a": [5, 5, 0, 10]}},
        {"colour": True},
    ],
    ids=str,
)
def test_a_wrong_edit_is_refused_and_changes_nothing(client, collar, change):
    client.add("a", collar)
    before = client.settled("a")
    answer = client.edit("a", **change)
    assert (answer.status, answer.body[-1:]) == (422, b".")
    assert client.photos()["a"] == before


def test_uploads_are_checked_and_none_stays_on_the_disk(client, face, tmp_path):
    (large := tmp_path / "large.png").write_bytes(face.read_bytes() + bytes(10**6))
    (cut := tmp_path / "cut.png").write_bytes(face.read_bytes()[:999])
    assert client.add("large", large).status == 413
    assert client.add("cut", cut).body.startswith(b"the file is cut short")
    assert [client.add("a", face).status for _ in range(2)] == [200, 200]
    assert list(client.photos()) == ["a"]
    client.result("a")
    assert [path.name[:11] for path in (tmp_path / "server").rglob("*")] == ["bfrffusion-"]
    assert client.view("a", "before", 0, 0, 161, 10).status == 422


def test_photos_past_a_limit_are_refused(serve, collar, tmp_path):
    address = serve(photos=2, visitor_bytes=10**6, server_bytes=12 * 10**5)
    ann, ben = Client(address), Client(address)
    assert [ann.add(id, collar).status for id in "abc"] == [200, 200, 413]
    assert b"smaller size" in ann.edit("a", scale=8).body
    assert ann.edit("a", scale=4).status == 200
    ben.add("a", collar)
    assert b"server is full" in ben.edit("a", scale=4).body
    # Its header alone tells that it is too large, so the damage is never met.
    Image.new("L", (3000, 3000)).save(wide := tmp_path / "wide.png")
    wide.write_bytes(wide.read_bytes()[:200])
    assert ben.add("b", wide).status == 413


def test_an_album_is_kept_while_its_page_asks_for_it_or_the_computer_sleeps(monkeypatch):
    monkeypatch.setattr(albums, "monotonic", lambda: 60 * minute)
    minute, kept = 0, {}
    held = Albums(Limits(idle_minutes=60), Settings(model="own"))
    for token in "open", "closed":
        picture = Picture(np.zeros((4, 4), np.uint8))
        held.add(token, Photo(token, "a.png", 0, picture, Edit(model="own")))
    for minute in *range(31), *range(600, 640):
        held.delete_idle()
        held.of("open")
        kept[minute] = [id for album in held for id in album.photos]
    assert (kept[630], kept[631]) == (["open", "closed"], ["open"])


@pytest.mark.parametrize("path", ["photos/a", "album", None], ids=["removed", "all", "idle"])
def test_a_deleted_photo_leaves_the_memory(serve, face, monkeypatch, path):
    monkeypatch.setattr(worker, "_SWEEP", 0.01)
    client = Client(serve())
    client.add("a", face, "leaving.png")
    client.result("a")
    client.view("a", "after", 0, 0, 160, 160)
    (photo,) = (o for o in gc.get_objects() if type(o) is Photo and o.name == "leaving.png")
    result = photo.version.result
    held = list(map(weakref.ref, [photo.picture.pixels, result.background, result.faces[0]]))
    del photo, result
    if path:
        client.ask("DELETE", path)
    else:
        monkeypatch.setattr(albums, "monotonic", count(time.monotonic(), 100).__next__)
    eventually(lambda: not any(each() is not None for each in held))


def test_a_missing_extra_is_named_without_the_servers_folders(client, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "imagecodecs", None)
    (file := tmp_path / "a.jxl").write_bytes(b"\xff\x0a" + bytes(99))
    assert client.add("a", file).body.decode().rstrip('"}').endswith("the 'codecs' extra.")


def test_a_model_that_cannot_be_had_is_reported_and_tried_again(
    client, model, face, monkeypatch, caplog
):
    def unreachable(name):
        raise ModelError(f"Could not download {name}. Put it in /secret/cache.")

    models = json.loads(client.ask("GET", "options").body)["models"]
    assert [each["title"] for each in models[:2]] == ["stripes.safetensors", "compact"]
    client.add("a", face)
    first = client.result("a")
    with monkeypatch.context() as patch:
        patch.setattr(catalogue, "load_model", unreachable)
        client.edit("a", model="compact")
        assert client.settled("a")["message"].startswith(
            "The model compact could not be downloaded"
        )
        assert b"secret" not in client.ask("GET", "album").body
        assert "/secret/cache" in caplog.text
    assert client.ask("GET", "photos/a/file").body == first
    client.ask("POST", "photos/a/resume")
    assert client.result("a") != first
    assert model.calls == 1


def test_a_photo_that_fails_leaves_the_next_alone(client, model, face, collar, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr(model, "_restore", exhausted)
    client.add("a", face)
    client.add("b", collar)
    assert client.settled("a")["message"] == "could not be restored (MemoryError)."
    assert client.result("b") == collar.read_bytes()
