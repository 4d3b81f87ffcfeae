"""What restoring a picture gives."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from PIL import Image

from bfrffusion.faces.face import Face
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

    def weakened(self, strength: float) -> Self:
        """At this share of the present strength, without running the model again."""
        if not self.faces or strength == 1:
            return self

        def between(start: np.ndarray, end: np.ndarray) -> np.ndarray:
            return cv2.addWeighted(start, 1 - strength, end, strength, 0)

        pixels = between(self.enlarged.pixels, self.after.pixels)
        faces = [replace(f, restored=between(f.original, f.restored)) for f in self.faces]
        return replace(self, after=replace(self.after, pixels=pixels), faces=faces)

    @property
    def enlarged(self) -> Picture:
        """The input, plainly brought to the result's size and channels."""
        before = self.before.resized(self.after.size)
        return before.in_colour() if self.after.pixels.ndim == 3 else before

    def comparison(self) -> Picture:
        """Before and after, side by side at the result's size."""
        before = self.enlarged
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
