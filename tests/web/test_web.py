"""The page, served by the real command and used in Chromium."""

import io
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from helpers import Filter, largest_difference
from PIL import Image
from PIL.ExifTags import Base
from playwright.sync_api import expect, sync_playwright

from bfrffusion import Restorer
from bfrffusion.web import album

pytestmark = pytest.mark.slow

QUIET_BROWSER = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
expect.set_options(timeout=60_000)


@contextmanager
def running_server(scratch):
    command = [sys.executable, "-m", "bfrffusion", "serve", "--max-upload", "1"]
    # Settings that other gradio programs leave behind must not open this one up.
    environment = os.environ | {"TMPDIR": str(scratch), "GRADIO_SERVER_NAME": "0.0.0.0"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("server")
    with running_server(scratch) as (process, address):
        yield process, address, scratch


@pytest.fixture
def page(server):
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET_BROWSER)
        page, hosts = browser.new_page(viewport={"width": 1200, "height": 1050}), set()

        def only_the_server(route):
            hosts.add(host := urlsplit(route.request.url).hostname)
            route.continue_() if host == "127.0.0.1" else route.abort()

        page.route("http*://**/*", only_the_server)
        page.goto(server[1])
        yield page
        browser.close()
    assert hosts == {"127.0.0.1"}


@pytest.fixture
def photos(tmp_path, portrait):
    exif = Image.Exif()
    exif[Base.Artist] = "Studio"
    Image.fromarray(portrait).save(tmp_path / "Großmutter.png", exif=exif)
    Image.fromarray(portrait[200:]).save(tmp_path / "collar.jpg")
    (tmp_path / "notes.jpg").write_text("words")
    return [tmp_path / name for name in ("Großmutter.png", "collar.jpg", "notes.jpg")]


def upload(page, files):
    page.locator("input[type=file]").first.set_input_files(files)


def download(page, name):
    with page.expect_download() as started:
        page.locator(f'#downloads a[download="{name}"]').click()
    return Path(started.value.path()).read_bytes()


def pictures_kept(scratch):
    return [path for path in scratch.rglob("*") if path.suffix in (".jpg", ".png")]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.2)
    return condition()


def test_photos_are_restored_shown_downloaded_and_forgotten(server, page, photos, restorer):
    upload(page, photos)
    expect(page.locator("#faces img")).to_have_count(1)
    expect(page.locator("#slider img")).to_have_count(2)
    notices = page.get_by_label("Notices").input_value().splitlines()
    assert [line[:24] for line in notices] == [
        "collar.jpg: no face foun",
        "notes.jpg: not a picture",
    ]

    full = Image.open(io.BytesIO(download(page, "Großmutter.png")))
    assert full.getexif()[Base.Artist] == "Studio"
    assert largest_difference(full, restorer.restore(photos[0]).image) <= 1
    assert download(page, "collar.jpg") == photos[1].read_bytes()
    assert photos[0].read_bytes() not in [path.read_bytes() for path in pictures_kept(server[2])]

    link = page.locator("#downloads a").first
    old = link.get_attribute("href")
    page.get_by_label("number input for Strength").fill("0")
    expect(link).to_have_attribute("href", re.compile(f"^(?!{re.escape(old)}$)."))
    none = Image.open(io.BytesIO(download(page, "Großmutter.png")))
    assert np.array_equal(none, restorer.restore(photos[0], strength=0).image)

    page.get_by_role("radio", name="collar.jpg").check()
    expect(page.locator("#faces img")).to_have_count(0)
    assert pictures_kept(server[2])
    page.close()
    assert eventually(lambda: not pictures_kept(server[2]))


def test_a_file_past_the_limit_is_refused(server, page, tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (700, 700, 3), np.uint8)
    Image.fromarray(noise).save(tmp_path / "large.png")
    upload(page, tmp_path / "large.png")
    expect(page.get_by_text(re.compile("exceed", re.IGNORECASE)).first).to_be_visible()
    assert not list(server[2].rglob("large.png"))


def test_only_this_machine_reaches_the_page(server):
    port = urlsplit(server[1]).port
    with pytest.raises(urllib.error.HTTPError, match="400"):
        urllib.request.urlopen(urllib.request.Request(server[1], headers={"Host": "example.org"}))
    if sys.platform == "linux":  # where a server on every address would hold this one too
        with socket.socket() as other:
            other.bind(("127.0.0.2", port))


def test_stopping_the_server_removes_everything(server, page, photos):
    process, _, scratch = server
    upload(page, photos[0])
    expect(page.locator("#downloads a")).to_have_count(1)
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 0
    assert not list(scratch.glob("bfrffusion-*"))


def test_strength_changes_without_the_model(tmp_path, photos, portrait):
    calls = []
    restorer = Restorer(Filter(lambda faces: calls.append(1) or faces.flip(3) * 0.2 + faces * 0.8))
    visit = album.Album(tmp_path)
    visit.restore(photos[:1], restorer, lambda share: None)
    visit.views("Großmutter.png", 0.5)
    (half,) = visit.downloads(0.5)
    assert len(calls) == 1
    assert largest_difference(Image.open(half), restorer.restore(portrait, strength=0.5).image) <= 2


def test_photos_past_the_limit_are_named_and_removed(tmp_path, photos, restorer, monkeypatch):
    monkeypatch.setattr(album, "MOST_PIXELS", 20_000)
    visit = album.Album(tmp_path)
    visit.restore(photos, restorer, lambda share: None)
    assert list(visit.results) == ["collar.jpg"]
    assert visit.notices[0].startswith("Großmutter.png: past the limit")
    assert not any(photo.exists() for photo in photos)
