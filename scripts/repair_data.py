"""Makes overlays for `bfrffusion train repair` from FilmDamageSimulator's outlines of real dust.

python scripts/repair_data.py FilmDamageSimulator/scans OVERLAYS
"""

import argparse
import json
from pathlib import Path

import cv2
import numpy as np

SIDE, SHRINK = 400, 2

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("scans", type=Path)
parser.add_argument("output", type=Path)
parser.add_argument("--count", type=int, default=600)
options = parser.parse_args()

outlines = [
    np.array([(point["x"], point["y"]) for point in mark["points"]])
    for file in sorted(options.scans.glob("*.json"))
    for mark in json.loads(file.read_bytes()).values()
]
# Nearly all marks are specks, and the few hairs and scratches have more to teach.
chances = np.array([np.ptp(outline, axis=0).max() for outline in outlines], float)
rng = np.random.default_rng(0)
options.output.mkdir(parents=True, exist_ok=True)
for number in range(options.count):
    overlay = np.zeros((SIDE * SHRINK,) * 2, np.uint8)
    for chosen in rng.choice(len(outlines), rng.integers(8, 60), p=chances / chances.sum()):
        points = outlines[chosen] - outlines[chosen].mean(0) + rng.uniform(0, len(overlay), 2)
        cv2.fillPoly(overlay, [points.astype(np.int32)], [rng.uniform(140, 255)])
    overlay = cv2.resize(overlay, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    cv2.imwrite(options.output / f"{number:04}.png", np.rot90(overlay, number))
