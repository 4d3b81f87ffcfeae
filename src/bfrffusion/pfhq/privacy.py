"""How close a generated face comes to any real person that its generator was trained on."""

from pathlib import Path

import numpy as np
import torch

from bfrffusion.data.matching import by_name
from bfrffusion.errors import ModelError
from bfrffusion.media.reading import read_picture
from bfrffusion.models.outside.arcface import angles
from bfrffusion.models.registry import REGISTRY
from bfrffusion.parallel import Track, in_threads

_SAMPLE = 500


class RealPeople:
    def __init__(
        self, faces: Path, own_copy: Path | None, device: torch.device, track: Track
    ) -> None:
        files = by_name(faces).values()
        arcface, self.provenance = REGISTRY["arcface"].load(own_copy)
        self._arcface = arcface.to(device)
        pictures = track(in_threads(read_picture, files), len(files), "Real faces")
        self._embeddings = np.concatenate([self._arcface.embed([x.rgb()]) for x in pictures])
        if not np.isfinite(self._embeddings).all():
            raise ModelError(f"{self.provenance.file} gives embeddings that are not finite.")

    def __len__(self) -> int:
        return len(self._embeddings)

    def calibration(self, angle: float) -> str:
        """About this share of faces is dropped even if the generator copies nobody."""
        sample = range(len(self))[:: max(1, len(self) // _SAMPLE)]
        near = [
            (self._embeddings @ self._embeddings[n] > np.cos(np.radians(angle))).sum() > 1
            for n in sample
        ]
        return f"{np.mean(near):.0%} of the real faces lie within {angle:g}° of another real face."

    def nearest_angle(self, face: np.ndarray) -> float:
        """In degrees, for an aligned 8-bit RGB face."""
        (embedding,) = self._arcface.embed([face])
        return float(angles(embedding, self._embeddings[(self._embeddings @ embedding).argmax()]))
