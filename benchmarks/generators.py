"""Whether sampled maps are laid out like faces, and whether faces match their own maps.

python benchmarks/generators.py FACES MAPS    (generated, or real for comparison)

A map's fit to a face is the share of the face's colour variance that the map's regions explain,
which needs no parser. The first 200 names are used.
"""

import sys
from pathlib import Path

import numpy as np

from bfrffusion.data.matching import match
from bfrffusion.faces.maps import CLASSES, read_map, resize_map
from bfrffusion.media.reading import read_face

SIDE, COUNT = 64, 200


def is_laid_out_as_a_face(classes):
    def height(*names):
        rows = np.nonzero(np.isin(classes, [CLASSES.index(name) for name in names]))[0]
        return rows.mean() if len(rows) else np.nan

    eyes_are_above = all(height(eye, "eye_g") < height("nose") for eye in ("l_eye", "r_eye"))
    skin = (classes == CLASSES.index("skin")).mean()
    return eyes_are_above and height("nose") < height("u_lip") < height("l_lip") and skin > 0.1


def fits(classes, faces):
    """For each of `(faces, pixels, 3)`."""
    regions = np.eye(len(CLASSES), dtype=np.float32)[classes.ravel()].T
    centred = faces - faces.mean(1, keepdims=True)
    between = np.square(regions @ centred) / regions.sum(1, keepdims=True).clip(1)
    return between.sum((1, 2)) / np.square(centred).sum((1, 2))


pairs = list(match([Path(sys.argv[1]), Path(sys.argv[2])]).values())[:COUNT]
faces = np.stack([read_face(face, SIDE).reshape(-1, 3) for face, _ in pairs]).astype(np.float32)
maps = np.stack([resize_map(read_map(file), SIDE) for _, file in pairs])
table = np.stack([fits(classes, faces) for classes in maps], 1)
own = np.eye(len(maps), dtype=bool)
differing = np.mean([(maps[n] != maps[n - 1]).mean() for n in range(len(maps))])
print(
    f"{len(maps)} maps; laid out as a face: {np.mean(list(map(is_laid_out_as_a_face, maps))):.1%}"
)
print(f"pixels that differ between two maps: {differing:.1%}")
print(f"fit of a face's own map {table[own].mean():.3f}, of the others {table[~own].mean():.3f}")
print(f"own map fits best of all: {(table.argmax(1) == np.arange(len(maps))).mean():.1%}")
