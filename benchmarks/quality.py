"""What `restore --aligned` gains on each kind of damage, and on each skin tone.

    python benchmarks/quality.py FOLDER [--models MODEL...]

FOLDER holds clean faces in `hq`, and in `lq` the same names after Eq. 15. DINO is the mean cosine
distance between the patch features of facebook/dinov2-small at 448 px, which training never sees.
"""

import argparse
from collections import defaultdict
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
import torch
from skimage.metrics import peak_signal_noise_ratio

from bfrffusion import Restorer
from bfrffusion.data.degradation import degrade
from bfrffusion.data.marks import halftone
from bfrffusion.data.skin import skin_tone
from bfrffusion.devices import tune_allocator
from bfrffusion.evaluation.dino import Dino
from bfrffusion.media.folders import pictures_in
from bfrffusion.media.reading import read_face
from bfrffusion.media.tensors import to_batch
from bfrffusion.models.outside.perceptual import Perceptual


def features(face):
    return lpips.features(to_batch([face])), dino.patches(face)


def scores(face, clean, reference):
    layers, patches = features(face)
    return [
        peak_signal_noise_ratio(clean, face),
        float(lpips.distance(layers, reference[0])),
        dino.distance(patches, reference[1]),
    ]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--models", nargs="+", default=["compact"])
options = parser.parse_args()

torch.set_grad_enabled(False)
tune_allocator()
restorers = {name: Restorer.load(name) for name in options.models}
lpips, dino = Perceptual(), Dino()
rng, rows, clean_errors = np.random.default_rng(0), defaultdict(list), defaultdict(list)
screens, pitches = defaultdict(list), cycle([4, 5, 6, 8, 10])
for hq, lq in zip(*(pictures_in(options.folder / half) for half in ("hq", "lq")), strict=True):
    clean = read_face(hq, 512)
    reference = features(clean)
    for kind in ("Eq. 15", "mild", "severe"):
        damaged = read_face(lq, 512) if kind == "Eq. 15" else degrade(clean, kind, rng)
        before = scores(damaged, clean, reference)
        for name, restorer in restorers.items():
            after = scores(restorer.restore(damaged, aligned=True).after.pixels, clean, reference)
            for group in [kind, f"{kind}, {skin_tone(hq)} skin"][: 2 if kind == "Eq. 15" else 1]:
                rows[name, group].append([before, after])
    grey = cv2.cvtColor(cv2.cvtColor(clean, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    printed = halftone(grey, pitch := next(pitches), np.random.default_rng(pitch))
    for name, restorer in restorers.items():
        after = restorer.restore(printed, aligned=True).after.pixels
        gain = peak_signal_noise_ratio(grey, after) - peak_signal_noise_ratio(grey, printed)
        screens[name].append((gain, abs(after.mean() - grey.mean())))
        change = restorer.restore(clean, aligned=True).after.pixels - clean.astype(float)
        clean_errors[name].append(np.mean(change**2))

for (name, group), pairs in sorted(rows.items()):
    (psnr, *distances), worst = np.mean(pairs, 0).T, np.diff(pairs, axis=1)[..., 0].min()
    shares = (f"{before:.3f} to {after:.3f} ({after / before:.0%})" for before, after in distances)
    print(
        "{}, {}, {} faces: PSNR {:.2f} to {:.2f} (worst {:+.2f}), LPIPS {}, DINO {}".format(
            name, group, len(pairs), *psnr, worst, *shares
        )
    )
for name, results in screens.items():
    gains, shifts = np.array(results).T
    print(
        f"{name}, halftone: {gains.mean():+.1f} dB (worst {gains.min():+.1f}),"
        f" brightness within {shifts.max():.1f} of 255"
    )
for name, errors in clean_errors.items():
    overall, worst = (10 * np.log10(255**2 / error) for error in (np.mean(errors), max(errors)))
    print(
        f"{name}, clean: {overall:.1f} dB from the input over all pixels (worst face {worst:.1f})"
    )
