"""Time and peak memory of `restore`, from Python and from the command line. Linux only.

python benchmarks/speed.py [PICTURE...]
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import skimage.data
from PIL import Image
from timing import run_python

REPEATS = 3


def command(*arguments):
    """Seconds from a cold start, and peak resident gigabytes."""
    seconds, usage = run_python(*arguments)
    return seconds, usage.ru_maxrss * 1024 / 1e9


def show_command(name, *arguments):
    seconds, memory = np.median([command(*arguments) for _ in range(REPEATS)], 0)
    print(f"command, {name}: {seconds:.2f} s, {memory:.2f} GB", flush=True)


def show_call(restorer, path, aligned):
    times = []
    for _ in range(1 + REPEATS):  # the first warms up
        start = time.perf_counter()
        result = restorer.restore(path, aligned=aligned)
        times.append(time.perf_counter() - start)
    print(f"Python, {path.name}: {median(times[1:]):.2f} s, {len(result.faces)} faces", flush=True)


def main(folder):
    head = Image.fromarray(skimage.data.astronaut()[:256, 96:352])
    head.resize((512, 512)).save(folder / "aligned.png")
    head.save(folder / "small.jpg")
    large = Image.fromarray(skimage.data.coffee()).resize((6000, 4000))
    for place in range(4):
        large.paste(head.resize((1200, 1200)), (200 + 1400 * place, 1000))
    large.save(folder / "24-megapixels.jpg")
    del large
    paths = [*sorted(folder.iterdir()), *map(Path, sys.argv[1:])]

    show_command("import torch", "-c", "import torch")
    show_command("--help", "-m", "bfrffusion", "--help")
    for path in paths:
        options = "-o", folder / "out", "--overwrite", *["--aligned"] * (path.stem == "aligned")
        show_command(path.name, "-m", "bfrffusion", "restore", path, *options)

    from bfrffusion import Restorer  # only now, since a child's peak memory starts at its parent's

    restorer = Restorer.load()
    for path in paths:
        show_call(restorer, path, path.stem == "aligned")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
