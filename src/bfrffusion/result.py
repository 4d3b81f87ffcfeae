"""What restoring a picture gives."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from bfrffusion.faces.detection import Face
from bfrffusion.files import check_output, identities
from bfrffusion.media.picture import Picture
from bfrffusion.media.writing import write_picture


@dataclass(frozen=True, eq=False)
class RestoredFace(Face):
    """A face's place in the input, and its aligned crop before and after: 8-bit RGB arrays."""

    original: np.ndarray
    restored: np.ndarray


@dataclass(frozen=True, eq=False)
class Result:
    """A restored picture with its faces, from left to right."""

    before: Picture
    after: Picture
    faces: list[RestoredFace]

    @cached_property
    def image(self) -> Image.Image:
        """The restored picture in 8 bits; `after.pixels` has the input's full depth."""
        return self.after.to_pillow()

    def comparison(self) -> Picture:
        """Before and after, side by side at the result's size."""
        before = self.before.resized(self.after.size)
        if self.after.pixels.ndim == 3:
            before = before.in_colour()
        alphas = [p.alpha for p in (before, self.after) if p.alpha is not None]
        pixels = np.hstack([before.pixels, self.after.pixels])
        return Picture(pixels, np.hstack(alphas) if alphas else None, self.after.metadata)

    def save(self, path: str | os.PathLike[str], format: str | None = None) -> None:
        """Write with the input's metadata, in the format that the extension names.

        `format`, such as "png", is for a path that does not tell.
        """
        path = Path(path)
        inputs = identities([self.before.file] if self.before.file else [])
        check_output(path, overwrite=True, inputs=inputs)
        write_picture(self.after, path, format, unchanged=self.after is self.before)
