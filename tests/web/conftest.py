from contextlib import ExitStack
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import Base
from visiting import PATIENCE, Client, Stripes, chromium

from bfrffusion import Restorer
from bfrffusion.web.albums import Limits
from bfrffusion.web.catalogue import Catalogue
from bfrffusion.web.server import serving


@pytest.fixture
def model():
    return Stripes()


@pytest.fixture
def serve(model, tmp_path, monkeypatch):
    """Starts a server with these limits. Its temporary folder lies in `tmp_path / "server"`."""

    def start(**limits):
        (tmp_path / "server").mkdir(exist_ok=True)
        catalogue = Catalogue(Restorer(model), "/secret/place/stripes.safetensors")
        with monkeypatch.context() as patch:
            patch.setattr("tempfile.tempdir", str(tmp_path / "server"))
            return stack.enter_context(serving(catalogue, Limits(**limits), "127.0.0.1", 0))

    with ExitStack() as stack:
        yield start


@pytest.fixture
def address(serve):
    return serve(upload_megabytes=1)


@pytest.fixture
def client(address):
    return Client(address)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, address):
    """Opens the page as a new visitor. No script may fail, and no other host be asked."""
    contexts, faults = [], []

    def watch(request):
        if urlsplit(request.url.removeprefix("blob:")).hostname != "127.0.0.1":
            faults.append(request.url)

    def open_page(**options):
        options = {"viewport": {"width": 900, "height": 640}, "reduced_motion": "reduce"} | options
        contexts.append(context := browser.new_context(**options))
        context.set_default_timeout(1000 * PATIENCE)
        context.on("request", watch)
        context.on("weberror", lambda error: faults.append(error.error.stack))
        context.on("console", lambda line: "Security Policy" in line.text and faults.append(line))
        (page := context.new_page()).goto(address)
        page.locator("#welcome").wait_for()
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def page(visit):
    return visit()


@pytest.fixture
def face(tmp_path, portrait):
    exif = Image.Exif()
    exif[Base.Artist] = "Studio"
    Image.fromarray(portrait[40:200, 50:210]).save(path := tmp_path / "Großmutter.png", exif=exif)
    return path


@pytest.fixture
def pair(tmp_path, portrait):
    head = portrait[40:200, 50:210]
    Image.fromarray(np.hstack([head, head[:, ::-1]])).save(path := tmp_path / "pair.png")
    return path


@pytest.fixture
def collar(tmp_path, portrait):
    Image.fromarray(portrait[200:]).save(path := tmp_path / "collar.jpg")
    return path
