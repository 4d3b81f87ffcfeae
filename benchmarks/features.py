"""Each feature through the command line, Python and the page's server, at several sizes.

    python benchmarks/features.py PHOTO [--megapixels 0.12 1.2 12] [--only WORD]

PHOTO, which needs a face, is resized and given a camera's noise. Times are the processor's, from
one run with the networks warm, and leave out start-up. Set OMP_NUM_THREADS=1 to compare machines.
"""

import argparse
import io
import json
import secrets
import time
from contextlib import chdir, redirect_stdout, suppress
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import cv2
import numpy as np
from inputs import with_noise
from PIL import Image

from bfrffusion import Restorer
from bfrffusion.cli import main
from bfrffusion.media.picture import Picture, resize, zoomed
from bfrffusion.media.reading import read_picture
from bfrffusion.media.writing import write_picture
from bfrffusion.web.albums import Limits
from bfrffusion.web.catalogue import Catalogue
from bfrffusion.web.server import serving

FORMATS = "png", "tif", "webp", "heic", "avif", "jxl", "jp2"


def command_line(size):
    """Like the other two, it gives each feature's name and a call that uses it."""
    folders = (f"out-{number}" for number in count())

    def run(*arguments, file="photo.jpg", command="restore"):
        with redirect_stdout(io.StringIO()), suppress(SystemExit):
            main([command, file, "-o", folder := next(folders), *arguments])
        assert any(Path(folder).glob("[!.]*")), arguments

    def restore(*arguments, file="photo.jpg"):
        return lambda: run("--scale", "1", *arguments, file=file)

    yield "restore", restore("--report", "plan.json")
    yield "--plan", restore("--plan", "plan.json")
    yield "--compare --save-faces", restore("--compare", "--save-faces")
    yield "--mask", restore("--mask", "mask.png")
    for kind in "scratches", "fading", "halftone":
        yield f"--repair {kind}", restore("--repair", kind)
    yield "--scale 2", lambda: run("--scale", "2")
    yield "align", lambda: run(command="align")
    for suffix in FORMATS:
        if is_wanted(name := f"a .{suffix} file"):
            write_picture(read_picture("photo.jpg"), Path(file := f"photo.{suffix}"))
            yield name, restore(file=file)
    Image.open("photo.jpg").save("photo.pdf")
    yield "a .pdf file", restore(file="photo.pdf")


def python(size):
    yield "plan", lambda: restorer.plan("photo.jpg")
    result = restorer.restore("photo.jpg", 1)
    yield "restore and save", lambda: restorer.restore("photo.jpg", 1).save("new.jpg")
    yield "weakened", lambda: result.weakened(0.5)
    again = {"plan": result.plan, "reuse": result}
    yield "mask, with reuse", lambda: restorer.restore("photo.jpg", 1, mask="mask.png", **again)


def page(size):
    token, (width, height) = secrets.token_hex(16), size
    with serving(Catalogue(restorer, "compact"), Limits(), "127.0.0.1", 0) as address:

        def ask(method, path, body=None):
            connection = HTTPConnection(urlsplit(address).netloc)
            connection.request(method, f"/api/{path}", body, {"authorization": f"Bearer {token}"})
            with connection.getresponse() as response:
                assert response.status < 300, response.read()
                return response.read()

        def shown():
            while (photo := json.loads(ask("GET", "album"))["photos"][0])["state"] != "done":
                assert photo["state"] != "failed", photo["message"]
                time.sleep(0.05)
            view = f"kind=after&left=0&top=0&right={width}&bottom={height}&side=1000"
            ask("GET", f"photos/a/view?{view}")
            return photo

        def edit(**changes):
            whole = json.dumps(shown()["edit"] | changes)
            return lambda: (ask("PUT", "photos/a/edit", whole), shown())

        def upload():
            ask("PUT", "photos/a?name=photo.jpg&modified=0", Path("photo.jpg").read_bytes())
            return shown()

        yield "upload, until shown", upload
        yield "a strength", edit(strength=0.5)
        yield "marking a face", edit(marked={"new": [0, 0, height / 8, height / 8]})
        line = [[0.1 * width, 0.8 * height], [0.3 * width, 0.9 * height]]
        yield "a brush stroke", edit(strokes=[{"erase": False, "radius": 4, "points": line}])
        yield "mending fading", edit(repairs=["fading"])
        yield "download", lambda: ask("GET", "photos/a/file")


def write_inputs(photo, megapixels):
    width, height = size = zoomed(photo.size, (megapixels * 1e6 / np.prod(photo.size)) ** 0.5)
    with_noise(resize(photo.rgb(), size)).save("photo.jpg", quality=92)
    mask = cv2.line(np.zeros((height, width), np.uint8), (0, 0), size, 255, 1 + width // 500)
    write_picture(Picture(mask), Path("mask.png"))
    return size


def is_wanted(name):
    return not options.only or any(word in name for word in options.only)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("photo", type=read_picture)
parser.add_argument("--megapixels", type=float, nargs="+", default=[0.12, 1.2, 12])
parser.add_argument("--only", nargs="+", help="Features with one of these words in their names.")
options, restorer = parser.parse_args(), Restorer.load(device="cpu")
print(f"{len(restorer.restore(options.photo.rgb(), 1).faces)} faces")
for megapixels in options.megapixels:
    with TemporaryDirectory() as scratch, chdir(scratch):
        size = write_inputs(options.photo, megapixels)
        for interface in command_line, python, page:
            for number, (name, call) in enumerate(interface(size)):
                if not number or is_wanted(name):  # the first prepares for the rest
                    start = time.process_time()
                    call()
                    taken = time.process_time() - start
                    print(f"{megapixels:g} MP | {interface.__name__} | {name} | {taken:.2f} s")
