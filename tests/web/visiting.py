"""Visitors of the page, in a browser or by plain requests."""

import base64
import io
import json
import secrets
import shutil
import threading
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

import numpy as np
import pytest
import torch
from helpers import Filter
from PIL import Image
from playwright.sync_api import expect, sync_playwright

PATIENCE = 120  # seconds; only a test that fails waits so long
QUIET_BROWSER = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
expect.set_options(timeout=1000 * PATIENCE)


class Stripes(Filter):
    """A model that draws bars on a face. It counts its faces, and waits while it is held."""

    is_light = False  # it stands for a slow model, which can be stopped within a face

    def __init__(self):
        super().__init__(None, side=128)
        self.calls, self.free = 0, threading.Event()
        self.free.set()

    def _restore(self, faces, sampling, progress):
        self.calls, self.sampling = self.calls + 1, sampling
        while not self.free.wait(0.02):
            progress(0.5)
        return faces + 0.2 * (torch.arange(128) // 4 % 2 * 2 - 1)[:, None]


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def pixels_of(data):
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))


class Answer(NamedTuple):
    status: int
    body: bytes
    headers: dict


class Client:
    def __init__(self, address):
        self.place, self.token = urlsplit(address).netloc, secrets.token_hex(16)

    def ask(self, method, path, body=None, **headers):
        connection = HTTPConnection(self.place, timeout=PATIENCE)
        body = json.dumps(body) if isinstance(body, dict) else body
        headers = {"authorization": f"Bearer {self.token}"} | headers
        connection.request(method, f"/api/{path}", body, headers)
        with connection.getresponse() as response:
            answer = Answer(response.status, response.read(), dict(response.headers))
        connection.close()
        return answer

    def add(self, id, file, name=None, modified=0):
        query = urlencode({"name": name or file.name, "modified": modified})
        return self.ask("PUT", f"photos/{id}?{query}", file.read_bytes())

    def photos(self):
        return {photo["id"]: photo for photo in json.loads(self.ask("GET", "album").body)["photos"]}

    def settled(self, id):
        eventually(lambda: self.photos()[id]["state"] not in ("waiting", "working"))
        return self.photos()[id]

    def edit(self, id, **changes):
        return self.ask("PUT", f"photos/{id}/edit", self.photos()[id]["edit"] | changes)

    def result(self, id):
        assert self.settled(id)["state"] == "done", self.photos()[id]["message"]
        return self.ask("GET", f"photos/{id}/file").body

    def view(self, id, kind, left, top, right, bottom, side=2000):
        query = f"kind={kind}&left={left}&top={top}&right={right}&bottom={bottom}&side={side}"
        return self.ask("GET", f"photos/{id}/view?{query}")


@contextmanager
def chromium():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET_BROWSER)


def add(page, *files):
    page.locator("#chooser").set_input_files(files)


def drop(page, path):
    """As the system drops a file or a folder, on the middle of the picture."""
    data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    session = page.context.new_cdp_session(page)
    for kind in "dragEnter", "dragOver", "dragOver", "drop":
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 280, "y": 300, "data": data})


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def expect_states(page, *states):
    expect(page.locator(".photo .state")).to_have_text(list(states))


def download(page, name="Download this photo"):
    """Gives the file's name and contents."""
    with page.expect_download() as started:
        button(page, name).click()
    return started.value.suggested_filename, Path(started.value.path()).read_bytes()


def shown(page, sheet="after", slot="whole"):
    """The pixels of a picture in the viewer."""
    address = page.locator(f"#{sheet} img.{slot}").evaluate("""image => {
        const canvas = document.createElement("canvas");
        [canvas.width, canvas.height] = [image.naturalWidth, image.naturalHeight];
        canvas.getContext("2d").drawImage(image, 0, 0);
        return canvas.toDataURL();
    }""")
    return pixels_of(base64.b64decode(address.partition(",")[2]))


def drag(page, start, end):
    """Between two places on the photo, given as shares of its width and height."""
    # A tool's bar changes the photo's place, in the next frame.
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    box = page.locator("#marks").bounding_box()
    spots = [(box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in (start, end)]
    page.mouse.move(*spots[0])
    page.mouse.down()
    page.mouse.move(*spots[1], steps=3)
    page.mouse.up()
