"""Time and peak memory of a command on some work, and on ten times as much.

    python benchmarks/scaling.py restore 1000
    python benchmarks/scaling.py video 25
    python benchmarks/scaling.py degrade 300
    python benchmarks/scaling.py evaluate 300 --side 128 --metrics psnr,ssim
    python benchmarks/scaling.py select 6048
    python benchmarks/scaling.py train 10 --side 512

The number counts pictures, frames or steps, and further options go to the command. Pictures are
noise, and their labels are arbitrary.
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import fmean

from inputs import write_noise, write_video
from timing import run_command

from bfrffusion.pfhq.groups import GROUPS


def restore(root, count):
    faces = write_noise(root / "faces", count, options.side)
    for name in ("restore", "restore again"):
        yield name, ["restore", faces, "-o", root / "out", "--report", root / "report.json"]


def video(root, count):
    yield "video", ["restore", write_video(root / "clip.mp4", count), "-o", root / "out"]


def degrade(root, count):
    yield "degrade", ["degrade", write_noise(root / "in", count, options.side), "-o", root / "out"]


def evaluate(root, count):
    made, clean = (write_noise(root / str(seed), count, options.side, seed) for seed in (0, 1))
    outputs = "--json", root / "scores.json", "--html", root / "report.html"
    yield "evaluate", ["evaluate", made, "--reference", clean, *outputs]


def select(root, count):
    faces = write_noise(root / "faces", count, options.side)
    rows = (f"{n // 1000}/{n}.bmp,{','.join(GROUPS[n % len(GROUPS)])}\n" for n in range(count))
    (labels := root / "labels.csv").write_text("file,race,gender,age\n" + "".join(rows))
    sizes = "--train-per-group", count // len(GROUPS) - 10, "--labels", labels
    yield "select", ["pfhq", "select", faces, *sizes, "-o", root / "set"]


def pair(root, count):
    yield from select(root, count)
    yield "pair", ["pfhq", "pair", root / "set"]


def train(root, count):
    faces = write_noise(root / "faces", 10 * count, options.side)
    keys = f"steps={count}", "perceptual_from=0", "validation_faces=0"
    yield (
        "train",
        ["train", "compact", "--data", faces, "-o", root / "run", *(f"--set={k}" for k in keys)],
    )
    log = map(json.loads, (root / "run/log.jsonl").read_text().splitlines())
    print(f"  waited for data {fmean(entry['waiting'] for entry in log):.1%} of the time")


WORK = {each.__name__: each for each in (restore, video, degrade, evaluate, select, pair, train)}
parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
parser.add_argument("work", choices=WORK)
parser.add_argument("count", type=int)
parser.add_argument("--side", type=int, default=64)
options, further = parser.parse_known_args()

for size in (options.count, 10 * options.count):
    with tempfile.TemporaryDirectory() as scratch:
        for label, arguments in WORK[options.work](Path(scratch), size):
            print(f"{label}, {size:,}: {run_command(*arguments, *further)}", flush=True)
