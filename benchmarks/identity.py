"""Whether a restored face is still the same person, by dlib's face recognition network.

    python benchmarks/identity.py FOLDER DLIB_MODELS [--models MODEL...]

FOLDER holds clean faces in `hq`, and in `lq` the same names after Eq. 15. It needs the package
dlib, and in DLIB_MODELS two of its maker's files, which are named below. No loss uses that network.
"""

import argparse
from pathlib import Path

import dlib
import numpy as np

from bfrffusion import Restorer
from bfrffusion.data.degradation import degrade
from bfrffusion.devices import tune_allocator
from bfrffusion.media.folders import pictures_in
from bfrffusion.media.reading import read_face

FILES = "shape_predictor_5_face_landmarks.dat", "dlib_face_recognition_resnet_model_v1.dat"
BOX = dlib.rectangle(110, 160, 402, 452)  # where dlib's detector puts an aligned face
SAME_PERSON = 0.6  # dlib's threshold

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("dlib_models", type=Path)
parser.add_argument("--models", nargs="+", default=["compact"])
options = parser.parse_args()

tune_allocator()
landmarks_of = dlib.shape_predictor(str(options.dlib_models / FILES[0]))
network = dlib.face_recognition_model_v1(str(options.dlib_models / FILES[1]))
clean, damaged = (
    [read_face(file, 512) for file in pictures_in(options.folder / half)] for half in ("hq", "lq")
)
landmarks = [landmarks_of(face, BOX) for face in clean]


def descriptors(faces):
    """All versions of a face are cut out by the landmarks of the clean one."""
    pairs = zip(faces, landmarks, strict=True)
    return np.array([network.compute_face_descriptor(np.array(x), marks) for x, marks in pairs])


def report(name, faces):
    distances = np.linalg.norm(descriptors(faces) - truth, axis=1)
    known = (distances < SAME_PERSON).sum()
    print(f"{name}: {distances.mean():.3f}; {known} of {len(faces)} recognised", flush=True)


truth, rng = descriptors(clean), np.random.default_rng(0)
for kind, faces in {
    "Eq. 15": damaged,
    "severe": [degrade(x, "severe", rng) for x in clean],
}.items():
    report(f"{kind}, the inputs", faces)
    for name in options.models:
        restorer = Restorer.load(name)
        report(f"{kind}, {name}", [restorer.restore(x, aligned=True).after.pixels for x in faces])
