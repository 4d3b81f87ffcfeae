"""How unlike real faces the restored ones look, on really damaged faces. Lower is better.

    python benchmarks/unreality.py REAL DAMAGED... [--models MODEL...]

REAL holds clean, aligned faces that training never saw, and each DAMAGED folder aligned ones.
With --save, REAL becomes the standard that `bfrffusion evaluate` uses by default.
"""

import argparse
from pathlib import Path

import numpy as np

from bfrffusion import Restorer
from bfrffusion.devices import tune_allocator
from bfrffusion.evaluation.unreality import REAL_TEXTURES, Textures, unreality
from bfrffusion.media.folders import pictures_in
from bfrffusion.media.reading import read_face

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("real", type=Path)
parser.add_argument("damaged", type=Path, nargs="+")
parser.add_argument("--models", nargs="+", default=["compact"])
parser.add_argument("--save", action="store_true")
options = parser.parse_args()

tune_allocator()
textures = Textures()
real = textures(read_face(file, 512) for file in pictures_in(options.real))
if options.save:
    np.save(REAL_TEXTURES, real.astype(np.float16))
faces = [read_face(file, 512) for folder in options.damaged for file in pictures_in(folder)]
print(f"{len(faces)} damaged faces: {unreality(textures(faces), real):.2f}", flush=True)
for name in options.models:
    restorer = Restorer.load(name)
    restored = (restorer.restore(face, aligned=True).after.pixels for face in faces)
    print(f"{name}: {unreality(textures(restored), real):.2f}", flush=True)
