"""Skin tone as a picture shows it, and sampling that makes up for rare tones."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from bfrffusion.data.split import Example
from bfrffusion.errors import PictureError
from bfrffusion.media.reading import read_face
from bfrffusion.parallel import in_threads

TONES = {"light": 41, "medium": 10, "dark": -90}
"""The lowest individual typology angle of each, in degrees."""
_SIDE = 128
_CHEEKS_AND_NOSE = np.s_[68:80, 42:86]
_MOST_REPEATS = 3  # more, and a small set's few dark faces would be learnt by heart


def skin_tone(file: Path) -> str:
    """One of `TONES`, for an aligned face. Lighting shifts it, so it says nothing of ancestry."""
    patch = read_face(file, _SIDE)[_CHEEKS_AND_NOSE].astype(np.float32) / 255
    lightness, _, yellowness = np.median(cv2.cvtColor(patch, cv2.COLOR_RGB2Lab), (0, 1))
    angle = np.degrees(np.arctan2(lightness - 50, max(yellowness, 1)))
    return next(name for name, lowest in TONES.items() if angle >= lowest)


def balanced_by_tone(examples: Sequence[Example]) -> list[Example]:
    """Each example as often as brings its tone nearest to the commonest one's share."""
    tones = list(in_threads(_tone_if_readable, examples))
    counts = Counter(tones)
    repeats = {t: min(_MOST_REPEATS, round(max(counts.values()) / n)) for t, n in counts.items()}
    return [e for e, tone in zip(examples, tones, strict=True) for _ in range(repeats[tone])]


def _tone_if_readable(example: Example) -> str | None:
    try:
        return skin_tone(example.target)
    except PictureError:  # training names all such files together
        return None
