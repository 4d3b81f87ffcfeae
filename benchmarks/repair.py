"""What `--repair` and the background's network gain, each beside a classical method.

    python benchmarks/repair.py PHOTOS [--parts PART...] [--repair-model FILE] [--upscaler FILE]

PHOTOS is a folder of sharp, lossless photographs that training never saw. Figures are means of
each photograph's PSNR, but for the undamaged ones, where one unchanged picture would be infinite.
"""

import argparse
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
import torch

from bfrffusion import Restorer
from bfrffusion.data import variations
from bfrffusion.data.cracks import cracked
from bfrffusion.data.degradation import through_jpeg
from bfrffusion.data.marks import halftone
from bfrffusion.data.prints import VISIBLE, faded_dyes, scanned
from bfrffusion.devices import tune_allocator
from bfrffusion.media.folders import pictures_in
from bfrffusion.media.picture import resize
from bfrffusion.media.reading import read_picture
from bfrffusion.media.tensors import to_batch
from bfrffusion.models.outside.perceptual import Perceptual
from bfrffusion.pipeline.plan import Plan


def restored(picture, **options):
    return repairer.restore(picture, 1, plan=Plan([]), **options).after.pixels


def table(title, rows):
    """Each row maps a method to its score on one photograph."""
    means = (f"{name} {np.mean([row[name] for row in rows]):.3f}" for name in rows[0])
    print(f"{title}, {len(rows)} photographs: {', '.join(means)}")


def scores(truth, **made):
    return {name: min(60, cv2.PSNR(picture, truth)) for name, picture in made.items()}


def harm(repair):
    errors = np.array(
        [np.mean((restored(x, repair=repair) - x.astype(float)) ** 2) for x in photos]
    )
    overall, worst = 10 * np.log10(255**2 / np.maximum([errors.mean(), errors.max()], 1e-9))
    print(
        f"undamaged through {repair}: {overall:.1f} dB over all pixels, the worst {worst:.1f};"
        f" {np.sum(errors > 6.5)} under 40 dB, {np.sum(errors == 0)} unchanged"
    )


def scratches(rng):
    rows = []
    for number, photo in enumerate(photos):
        (photo,) = variations.monochrome([photo], rng) if number % 2 else [photo]
        worn, whole = scanned([cracked(photo, rng.uniform(0.8, 2), rng), photo], rng)
        mask = cv2.dilate(np.uint8(cv2.absdiff(worn, whole).max(2) >= VISIBLE), np.ones((3, 3)))
        worn, whole = through_jpeg(worn, 90), through_jpeg(whole, 90)
        telea, found = (
            cv2.inpaint(worn, mask, 3, cv2.INPAINT_TELEA),
            restored(worn, repair="scratches"),
        )
        rows.append(
            scores(whole, input=worn, Telea=telea, mask=restored(worn, mask=mask), found=found)
        )
    table("scratches", rows)
    harm("scratches,halftone")


def fading(rng):
    rows = []
    for photo in photos * 3:
        faded = faded_dyes(photo, rng)
        black, white = np.quantile(faded, [0.005, 0.995], (0, 1))
        levels = np.uint8((255 * (faded - black) / (white - black)).round().clip(0, 255))
        rows.append(
            scores(photo, input=faded, levels=levels, ours=restored(faded, repair="fading"))
        )
    table("fading", rows)
    harm("fading")


def embossed(photo, pitch, rng):
    """Paper with a honeycomb texture, lit from one side."""
    y, x = np.indices(photo.shape[:2])
    turns = np.exp(1j * (rng.uniform(0, np.pi) + np.pi / 3 * np.arange(3)))
    relief = sum(np.cos(2 * np.pi / pitch * (t.real * x + t.imag * y)) for t in turns)[..., None]
    return np.uint8((photo + relief * (3 + 0.03 * photo)).round().clip(0, 255))


def screens(rng):
    for kind in halftone, embossed:
        rows = []
        for number, (photo, pitch) in enumerate(zip(photos, cycle([3, 4.5, 6, 9, 13]))):
            (photo,) = variations.monochrome([photo], rng) if number % 2 else [photo]
            printed = through_jpeg(cv2.GaussianBlur(kind(photo, pitch, rng), (0, 0), 0.5), 90)
            blurs = (
                cv2.GaussianBlur(printed, (0, 0), pitch * k) for k in np.arange(0.05, 0.7, 0.03)
            )
            best = max(blurs, key=lambda blurred, photo=photo: cv2.PSNR(blurred, photo))
            ours = restored(printed, repair="halftone")
            rows.append(scores(photo, input=printed, Gaussian=best, ours=ours))
        table(kind.__name__, rows)
        print(f"  ours is better on {sum(row['ours'] > row['Gaussian'] for row in rows)}")


def background(rng):
    lpips, rows = Perceptual(), []
    for photo in photos:
        photo = photo[: len(photo) // 2 * 2, : photo.shape[1] // 2 * 2]
        size = np.array(photo.shape[1::-1])
        small = resize(cv2.GaussianBlur(photo, (0, 0), rng.uniform(0.5, 2)), size // 2)
        small = through_jpeg(small, int(rng.integers(50, 91)))
        ours = enlarger.restore(small, 2, plan=Plan([])).after.pixels
        made = {"bicubic": resize(small, size), "ours": ours}
        truth = lpips.features(to_batch([photo]))
        rows.append(scores(photo, **made))
        for name, picture in made.items():
            distance = lpips.distance(lpips.features(to_batch([picture])), truth)
            rows[-1][f"LPIPS of {name}"] = float(distance)
    table("background", rows)


parts = {part.__name__: part for part in (scratches, fading, screens, background)}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("photos", type=Path)
parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
parser.add_argument("--repair-model", default="repair")
parser.add_argument("--upscaler")
options = parser.parse_args()

torch.set_grad_enabled(False)
tune_allocator()
repairer = Restorer.load(repair_model=options.repair_model)
enlarger = Restorer.load(upscaler=options.upscaler)
photos = [read_picture(file).rgb() for file in pictures_in(options.photos)]
for part in options.parts:
    parts[part](np.random.default_rng(0))
