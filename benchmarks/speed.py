"""Restoring photos through Python and the command line, beside what cannot be avoided.

    python benchmarks/speed.py [PICTURE...]

That floor is the model's own time for the faces, plus one pass of the detector at full size.
"""

import sys
import tempfile
from itertools import count
from pathlib import Path

import numpy as np
import torch
from inputs import HEAD, group_photo
from timing import Cost, run_command, run_python, seconds_of

from bfrffusion import Restorer
from bfrffusion.media.reading import read_picture


def typical(run):
    return Cost(*np.median([run() for _ in range(3)], 0))


def time_python(paths, folder):
    restorer, face = Restorer.load(), torch.rand(1, 3, 512, 512)
    face = face.to(restorer.model.device)
    each = seconds_of(lambda: restorer.model.restore(face, restorer.sampling).cpu(), repeats=9)
    for path in paths:
        rgb, faces = read_picture(path).rgb(), len(restorer.restore(path).faces)
        floor = faces * each + seconds_of(lambda rgb=rgb: restorer.detector(rgb), repeats=1)
        seconds = seconds_of(lambda p=path: restorer.restore(p).save(folder / f"out{p.suffix}"))
        print(f"Python, {path.name}, {faces} faces: {seconds:.2f} s; floor {floor:.2f}", flush=True)


def time_commands(paths, folder):
    print("import torch:", typical(lambda: run_python("-c", "import torch")))
    print("--help:", typical(lambda: run_command("--help")))
    outputs = (folder / f"out-{number}" for number in count())
    for path in paths:
        cost = typical(lambda path=path: run_command("restore", path, "-o", next(outputs)))
        print(f"command, {path.name}: {cost}", flush=True)


with tempfile.TemporaryDirectory() as scratch:
    root = Path(scratch)
    HEAD.save(root / "small.jpg")
    group_photo((6000, 4000), 4, 1, 1200).save(root / "24-megapixels.jpg", quality=92)
    photos = [root / "small.jpg", *map(Path, sys.argv[1:]), root / "24-megapixels.jpg"]
    time_commands(photos, root)
    time_python(photos, root)
