"""Damaged and clean faces to train a restorer on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from bfrffusion.data import variations
from bfrffusion.data.cracks import cracked
from bfrffusion.data.degradation import CLEAN, DAMAGE_SIDE, copied, degrade
from bfrffusion.data.split import Example
from bfrffusion.data.stream import PairStream
from bfrffusion.media.picture import resize
from bfrffusion.media.reading import read_face
from bfrffusion.repair.halftone import descreened_face

Variation = Callable[[variations.Faces, np.random.Generator], variations.Faces]
VARIATIONS: dict[str, tuple[Variation, float]] = {
    "recoloured": (variations.recoloured, 1),
    "misaligned": (variations.misaligned, 0.65),  # aligning a real face turns its JPEG blocks too
    "cut_off": (variations.cut_off, 0),
    "lettered": (variations.lettered, 0),
    "faded": (variations.faded, 0.5),
    "monochrome": (variations.monochrome, 0.35),  # a scanner adds its colour noise to a grey print
}
"""Each, and how often it comes before the damage."""
SHARES = *VARIATIONS, "scratched", "copied"
_GREY_HALFTONES = 0.6


@dataclass(frozen=True)
class FacePairs(PairStream):
    """An example that has no damaged file of its own is damaged on the fly."""

    mix: Mapping[str, float]
    """Each degradation preset's weight."""
    shares: Mapping[str, float] = field(default_factory=dict)
    """Of the samples that get each of `SHARES`."""

    def read(self, example: Example) -> list[np.ndarray]:
        return [read_face(file, max(self.side, DAMAGE_SIDE)) for file in example if file]

    def vary(self, pictures: Sequence[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
        if rng.random() < 0.5:
            pictures = [cv2.flip(face, 1) for face in pictures]
        before, after = list[Variation](), list[Variation]()
        for name, (variation, early) in VARIATIONS.items():
            if rng.random() < self.shares.get(name, 0):
                (before if rng.random() < early else after).append(variation)
        kind = self._kind(rng)
        if kind == "halftone" and len(pictures) == 1 and rng.random() < _GREY_HALFTONES:
            before.append(variations.monochrome)
        for variation in before:
            pictures = variation(pictures, rng)
        clean, *ready = pictures
        damaged = ready[0] if ready else clean
        if rng.random() < self.shares.get("scratched", 0):
            damaged = cracked(damaged, len(damaged) / DAMAGE_SIDE * rng.uniform(1.3, 3.5), rng)
        if not ready:
            damaged = degrade(damaged, kind, rng)
            if kind == "halftone":  # as restoring does before the model sees a face
                damaged = descreened_face(damaged)
            elif kind != CLEAN and (share := self.shares.get("copied")) and rng.random() < share:
                damaged = copied(damaged, rng)
        pictures = [damaged, clean]
        for variation in after:
            pictures = variation(pictures, rng)
        return [resize(face, (self.side, self.side)) for face in pictures]

    def _kind(self, rng: np.random.Generator) -> str:
        names = sorted(self.mix)
        weights = np.array([self.mix[name] for name in names])
        return rng.choice(names, p=weights / weights.sum())
