"""The page, used in Chromium."""

import io
import re
import zipfile

import numpy as np
import pytest
from helpers import psnr
from PIL import Image
from PIL.ExifTags import Base
from playwright.sync_api import expect
from visiting import add, button, download, drag, drop, eventually, expect_states, pixels_of, shown

from bfrffusion import Restorer
from bfrffusion.models.registry import RESTORERS
from bfrffusion.options import REPAIRS

pytestmark = pytest.mark.slow


def test_bad_files_are_named_and_the_rest_restored_and_downloaded(page, model, face, collar):
    (large := face.with_name("large.png")).write_bytes(bytes(10**6 + 1))
    (notes := face.with_name("notes.jpg")).write_text("words")
    add(page, large, face, notes, collar)
    expect_states(page, "Not added", "1 face", "Not added", "No faces")
    for number, reason in (0, "larger than the limit of 1 MB"), (2, "Not a picture"):
        page.locator(".photo").nth(number).click()
        expect(page.locator("#status")).to_contain_text(reason)

    page.locator(".photo").nth(1).click()
    name, data = download(page)
    assert name == "Großmutter.png"
    assert Image.open(io.BytesIO(data)).getexif()[Base.Artist] == "Studio"
    assert np.array_equal(pixels_of(data), Restorer(model).restore(face).image)
    assert psnr(shown(page), pixels_of(data)) > 38
    assert psnr(shown(page, "before"), Image.open(face)) > 38
    archive = zipfile.ZipFile(io.BytesIO(download(page, "Download all")[1]))
    files = {name: archive.read(name) for name in archive.namelist()}
    assert files == {"Großmutter.png": data, "collar.jpg": collar.read_bytes()}


def test_work_outlasts_a_drop_and_a_reload_until_it_is_deleted(page, face, collar):
    add(page, face)
    expect_states(page, "1 face")
    page.get_by_label("Strength in percent", exact=True).fill("30")
    page.keyboard.press("Enter")
    name = "<img src=x onerror=alert(1)> **b**.jpg"
    drop(page, collar.rename(collar.with_name(name)))
    expect_states(page, "1 face", "No faces")

    page.reload()
    expect(page.locator(".photo .name")).to_have_text([face.name, name])
    expect(page.locator("#name")).to_have_text(name)
    button(page, "Remove this photo").click()
    expect(page.get_by_role("dialog")).to_contain_text(name)
    button(page, "Remove").click()
    expect(page.get_by_label("Strength", exact=True)).to_have_value("30")

    for name in "Delete all now", "Keep", "Delete all now":
        button(page, name).click()
    expect_states(page, "1 face")
    with page.expect_response(lambda response: response.request.method == "DELETE"):
        button(page, "Delete all").click()
    page.reload()
    expect(button(page, "Choose photos")).to_be_visible()


def test_a_dropped_folder_gives_its_photos_in_order(page, collar, tmp_path):
    for name in "10.jpg", "9.jpg", "more/1.jpg", ".DS_Store", "9.xmp":
        (file := tmp_path / "album" / name).parent.mkdir(exist_ok=True)
        collar.copy(file)
    drop(page, tmp_path / "album")
    expect(page.locator(".photo .name")).to_have_text(["9.jpg", "10.jpg", "1.jpg"])
    expect_states(page, *["No faces"] * 3)


def test_two_tabs_share_photos_and_two_visitors_do_not(visit, model, face, collar):
    first, stranger = visit(), visit()
    (second := first.context.new_page()).goto(first.url)
    second.locator("#welcome").wait_for()
    model.free.clear()
    for page, file in (first, face), (stranger, collar), (second, face):
        add(page, file)
    model.free.set()
    for page in first, second:
        expect_states(page, "1 face", "1 face")
    assert download(first) == download(second)
    expect_states(stranger, "No faces")
    assert download(stranger) == ("collar.jpg", collar.read_bytes())
    for name in "Delete all now", "Delete all":
        button(first, name).click()
    expect(second.get_by_role("log")).to_contain_text("2 photos got deleted in another tab")


def test_the_work_goes_on_after_a_lost_connection(page, model, face, collar):
    model.free.clear()
    add(page, face)
    expect_states(page, "Restoring")
    page.context.set_offline(True)
    expect(page.get_by_role("alert")).to_contain_text("The connection is lost")
    page.get_by_label("Strength", exact=True).fill("50")
    add(page, collar)
    model.free.set()
    expect_states(page, "Restoring", "Sending")

    page.context.set_offline(False)
    expect_states(page, "1 face", "No faces")
    expect(page.get_by_role("alert")).to_be_hidden()
    page.locator(".photo").first.click()
    expected = Restorer(model).restore(face, strength=0.5).image
    assert np.array_equal(pixels_of(download(page)[1]), expected)
    eventually(lambda: psnr(shown(page), expected) > 38)


def test_an_upload_whose_answer_is_lost_is_added_once(page, collar):
    def lose_the_answer(route):
        route.fetch(post_data=collar.read_bytes())
        route.abort()

    page.route(re.compile(r"name=collar"), lose_the_answer, times=1)
    add(page, collar)
    expect_states(page, "No faces")
    page.reload()
    expect_states(page, "No faces")


def test_progress_moves_and_the_work_stops_and_goes_on(page, model, face):
    model.free.clear()
    add(page, face, face)
    expect_states(page, "Restoring", "Waiting")
    eventually(lambda: 0.3 < page.locator("#progress").evaluate("bar => bar.value") < 1)
    button(page, "Stop").click()
    expect_states(page, "Stopped", "Stopped")
    model.free.set()
    button(page, "Restore this photo").click()
    expect_states(page, "1 face", "Stopped")
    button(page, "Go on").click()
    expect_states(page, "1 face", "1 face")


def test_each_face_has_its_strength_and_a_wrong_one_is_corrected(page, model, pair):
    page.set_viewport_size({"width": 1100, "height": 640})  # room for all of the result's pixels
    add(page, pair)
    expect_states(page, "2 faces")
    restorer, field = Restorer(model), page.get_by_label("Strength in percent", exact=True)
    plan = restorer.plan(pair)

    def expect_strengths(*strengths):
        for face, strength in zip(plan.faces, strengths, strict=True):
            face.strength = strength
        expected = restorer.restore(pair, plan=plan).image
        assert np.array_equal(pixels_of(download(page)[1]), expected)
        eventually(lambda: psnr(shown(page), expected) > 38)

    for typed, corrected in ("-3", "0"), ("250", "100"), ("40", "40"), ("", "40"):
        field.fill(typed)
        field.blur()
        expect(field).to_have_value(corrected)
    expect_strengths(0.4, 0.4)
    button(page, "Face 1").click()
    page.get_by_label("Its own strength", exact=True).fill("90")
    button(page, "Face 2").click()
    page.get_by_role("switch", name="Restore face 2").uncheck()
    expect_strengths(0.9, 0)
    for name in "Undo", "Undo", "Redo":
        button(page, name).click()
    expect_strengths(0.9, 0.4)


def test_a_missed_face_is_marked_and_settings_are_reused(page, face, collar):
    add(page, collar)
    expect_states(page, "No faces")
    button(page, "Add a missed face").click()
    drag(page, (0.5, 0.9), (0.25, 0.1))
    expect_states(page, "1 face")
    photo, outline = (page.locator(each).bounding_box() for each in ("#marks", ".outline"))
    assert (outline["x"] - photo["x"]) / photo["width"] == pytest.approx(0.25, abs=0.01)
    assert outline["height"] / photo["height"] == pytest.approx(0.8, abs=0.03)
    button(page, "Remove this mark").click()
    expect_states(page, "No faces")

    add(page, face)
    expect_states(page, "No faces", "1 face")
    page.get_by_role("radio", name="3\N{MULTIPLICATION SIGN}").check()
    with page.expect_response("**/defaults"):
        button(page, "Use these settings for all photos").click()
    add(page, collar)
    archive = zipfile.ZipFile(io.BytesIO(download(page, "Download all")[1]))
    assert [Image.open(archive.open(name)).width for name in archive.namelist()] == [768, 480, 768]


def test_repairs_are_switched_painted_erased_and_undone(page, model, collar, monkeypatch):
    monkeypatch.setattr(Restorer, "suggested_repairs", lambda *_: ["fading"])
    pixels = np.array(Image.open(collar))
    pixels[20:24, 64:192] = 0, 255, 0
    Image.fromarray(pixels).save(file := collar.with_suffix(".png"))
    add(page, file)
    expect(page.get_by_role("switch", name="Suggested")).to_have_value("fading")

    def changed():
        """Along the green line."""
        return (pixels_of(download(page)[1]) != pixels).any(2)[22]

    button(page, "Paint damage").click()
    page.get_by_label("Brush").fill("30")
    drag(page, (0.25, 0.4), (0.75, 0.4))
    assert changed()[64:192].all()
    expect(page.locator("#mask img")).to_be_visible()
    button(page, "Erase marks").click()
    drag(page, (0.5, 0.1), (0.5, 0.9))
    assert changed()[[100, 128, 156]].tolist() == [True, False, True]
    button(page, "Undo").click()
    assert changed()[64:192].all()
    button(page, "Undo").click()
    assert download(page)[1] == file.read_bytes()

    for name in "Scratches", "Fading", "Printing dots":
        page.get_by_role("switch", name=name).check()
    expected = Restorer(model).restore(file, repair=REPAIRS).image
    assert np.array_equal(pixels_of(download(page)[1]), expected)
    page.reload()
    expect(page.locator("#repairs input:checked")).to_have_count(len(REPAIRS))


def test_a_model_shows_its_terms_and_a_failed_download_loses_nothing(page, model, face):
    model.sampling_options = ("fidelity",)
    add(page, face)
    page.get_by_label("Closeness to the original").fill("80")
    before = download(page)
    assert model.sampling.fidelity == 0.8

    page.get_by_label("Model", exact=True).select_option("gfpgan")
    expect(page.locator("#terms")).to_contain_text(RESTORERS["gfpgan"].terms)
    expect_states(page, "1 face")
    page.get_by_role("button", name="Get it from its makers").click()
    expect(page.locator("#status")).to_contain_text("The model gfpgan could not be downloaded")
    assert download(page) == before
    button(page, "Undo").click()
    expect_states(page, "1 face")


def test_the_mouse_compares_zooms_and_pans(page, face):
    add(page, face)
    expect_states(page, "1 face")
    drag(page, (0.5, 0.5), (0.2, 0.5))
    expect(page.locator("#divider")).to_have_attribute("aria-valuenow", "20")
    whole = page.locator("#marks").bounding_box()
    page.locator("#viewer").dblclick()
    close = page.locator("#marks").bounding_box()
    assert close["width"] == pytest.approx(3 * whole["width"], abs=1)
    drag(page, (0.5, 0.45), (0.5, 0.55))
    moved = page.locator("#marks").bounding_box()
    assert moved["y"] - close["y"] == pytest.approx(close["height"] / 10, abs=2)

    # The sharper part lies exactly over its place in the photo.
    expect(page.locator("#after [aria-busy=false] .part")).to_be_visible()
    part = page.locator("#after .part").bounding_box()
    left, top = (round((part[axis] - moved[axis]) * 320 / moved["width"]) for axis in "xy")
    pixels = shown(page, slot="part")
    saved = pixels_of(download(page)[1])[top : top + len(pixels), left : left + pixels.shape[1]]
    assert psnr(pixels, saved) > 38
    button(page, "Show the whole photo").click()
    assert page.locator("#marks").bounding_box() == whole


def test_the_keyboard_alone_reaches_labelled_controls_with_a_visible_focus(page, collar):
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Tab")
        expect(button(page, "Choose photos")).to_be_focused()
        page.keyboard.press("Enter")
    chooser.value.set_files(collar)
    expect_states(page, "No faces")
    reached = []
    while "delete-all" not in reached:
        assert len(reached) < 40
        page.keyboard.press("Tab")
        id, ring = page.evaluate("""() => [
            document.activeElement.id,
            [null, "::after"].some((part) => {
                const style = getComputedStyle(document.activeElement, part);
                return (part ? style.borderTop : style.outline).match(/3px solid|solid 3px/);
            }),
        ]""")
        reached.append(id)
        assert ring, id
        if id == "divider":
            page.keyboard.press("End")
            expect(page.locator("#divider")).to_have_attribute("aria-valuenow", "100")
    assert {"viewer", "divider", "strength-slider", "paint", "model", "download"} <= set(reached)
    roles = "button|slider|spinbutton|switch|radio|combobox"
    assert not re.findall(rf'- ({roles})(?! ")\b', page.locator("body").aria_snapshot())

    button(page, "Add a missed face").press("Enter")
    for key in "Enter", *["Shift+ArrowRight", "Shift+ArrowDown"] * 2, "Enter":
        page.keyboard.press(key)
    expect_states(page, "1 face")
    expect(button(page, "Add a missed face")).to_be_focused()
    page.keyboard.press("Control+z")
    expect_states(page, "No faces")


def test_a_phone_fits_the_page_and_pinches(visit, face):
    size = {"width": 340, "height": 700}
    page = visit(viewport=size, is_mobile=True, has_touch=True, color_scheme="dark")
    add(page, face.rename(face.with_stem("A very long name " * 8)))
    expect_states(page, "1 face")
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    assert max(pixels_of(page.screenshot())[2, 2]) < 60

    box = page.locator("#marks").bounding_box()
    touch = page.context.new_cdp_session(page)
    for kind, reach in ("touchStart", 30), ("touchMove", 60), ("touchEnd", None):
        sides = (-1, 1) if reach else ()
        points = [{"x": 170 + side * reach, "y": box["y"] + 60} for side in sides]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    twice = pytest.approx(2 * box["width"], rel=0.02)
    eventually(lambda: page.locator("#marks").bounding_box()["width"] == twice)
    page.get_by_label("Model", exact=True).scroll_into_view_if_needed()
    expect(page.locator("#viewer")).to_be_in_viewport(ratio=0.9)
