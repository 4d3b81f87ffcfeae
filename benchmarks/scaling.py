"""Time and peak memory of commands on a set of pictures, and on one ten times as large.

python benchmarks/scaling.py evaluate 300 --side 128 --metrics psnr,ssim
python benchmarks/scaling.py select 6048 --side 64

Further options go to the command. Pictures are noise, and their labels are arbitrary.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from timing import run_python

from bfrffusion.pfhq.groups import GROUPS


def run(name, count, *arguments):
    seconds, usage = run_python("-m", "bfrffusion", *arguments)
    print(
        f"{name}, {count:,} pictures: {seconds:.1f} s,"
        f" {usage.ru_utime + usage.ru_stime:.1f} s on a core, {usage.ru_maxrss / 1e3:.0f} MB",
        flush=True,
    )


def write_noise(folder, count, side, seed):
    folder.mkdir()
    rng = np.random.default_rng(seed)
    for number in range(count):
        Image.fromarray(rng.integers(256, size=(side, side, 3), dtype=np.uint8)).save(
            folder / f"{number}.bmp"
        )


parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("command", choices=["evaluate", "select"])
parser.add_argument("count", type=int)
parser.add_argument("--side", type=int, default=64)
options, further = parser.parse_known_args()

for count in (options.count, 10 * options.count):
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        write_noise(faces := root / "faces", count, options.side, seed=0)
        if options.command == "evaluate":
            write_noise(clean := root / "clean", count, options.side, seed=1)
            outputs = "--json", root / "scores.json", "--html", root / "report.html"
            run("evaluate", count, "evaluate", faces, "--reference", clean, *outputs, *further)
            continue
        rows = (f"{n}.bmp,{','.join(GROUPS[n % len(GROUPS)])}\n" for n in range(count))
        (labels := root / "labels.csv").write_text("file,race,gender,age\n" + "".join(rows))
        sizes = "--train-per-group", count // len(GROUPS) - 10, "--labels", labels
        run("select", count, "pfhq", "select", faces, *sizes, "-o", root / "set", *further)
        run("pair", count, "pfhq", "pair", root / "set")
