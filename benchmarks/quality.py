"""PSNR and LPIPS (VGG) of `restore --aligned`, for each kind of damage.

    python benchmarks/quality.py FOLDER [--model MODEL]

FOLDER holds clean faces in `hq`, and in `lq` the same names after Eq. 15.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from skimage.metrics import peak_signal_noise_ratio

from bfrffusion import Restorer
from bfrffusion.data.degradation import CLEAN, degrade
from bfrffusion.media.folders import pictures_in
from bfrffusion.media.reading import read_face
from bfrffusion.media.tensors import to_batch
from bfrffusion.pretrained.perceptual import Perceptual

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--model", default="compact")
arguments = parser.parse_args()

torch.set_grad_enabled(False)
restorer, lpips = Restorer.load(arguments.model), Perceptual()
rng = np.random.default_rng(0)
scores = {kind: [] for kind in ("lq", "mild", "severe", CLEAN)}
folders = pictures_in(arguments.folder / "hq"), pictures_in(arguments.folder / "lq")
for hq, lq in zip(*folders, strict=True):
    clean = read_face(hq, 512)
    reference = lpips.features(to_batch([clean]))
    for kind, rows in scores.items():
        damaged = read_face(lq, 512) if kind == "lq" else degrade(clean, kind, rng)
        pair = damaged, np.asarray(restorer.restore(damaged, aligned=True).image)
        with np.errstate(divide="ignore"):
            psnrs = [peak_signal_noise_ratio(clean, face) for face in pair]
        distances = [lpips.distance(lpips.features(to_batch([face])), reference) for face in pair]
        rows.append([*psnrs, *map(float, distances)])

print("| Input | PSNR in | PSNR out | LPIPS in | LPIPS out | Worst face's change in PSNR |")
for kind, rows in scores.items():
    worst = min(after - before for before, after, *_ in rows)
    print(
        "| {} | {:.2f} | {:.2f} | {:.3f} | {:.3f} | {:+.2f} |".format(
            kind, *np.mean(rows, 0), worst
        )
    )
