"""What restoring a picture gives."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image

from bfrffusion.errors import UsageError
from bfrffusion.files import check_output, identities, inheriting
from bfrffusion.media.formats import format_of
from bfrffusion.media.picture import Picture
from bfrffusion.media.writing import encode_picture, writing
from bfrffusion.options import check_strength
from bfrffusion.pipeline.background import Enlarged
from bfrffusion.pipeline.blending import blend
from bfrffusion.pipeline.plan import Plan
from bfrffusion.pipeline.repairing import Repaired
from bfrffusion.pipeline.restoring import RestoredFace


@dataclass(frozen=True, eq=False)
class Result:
    """A restored picture. It keeps what was slow to compute, so a new strength only blends."""

    before: Picture
    background: Picture
    """The input, repaired and at the result's size, with its faces as they were."""
    after: Picture
    plan: Plan
    """The plan that was followed, skipped faces included."""
    faces: list[RestoredFace]
    """Those that went through the model, from left to right."""
    aligned: bool
    notices: Sequence[str] = ()
    repaired: Repaired | None = field(default=None, repr=False)
    made_by: object = field(default=None, repr=False)
    """Tells a restorer its own results, which alone it can reuse."""

    @property
    def mask(self) -> np.ndarray | None:
        """True for each pixel of `before` that was filled; None if there was nothing to fill by."""
        return self.repaired.mask if self.repaired else None

    @property
    def enlarged(self) -> Enlarged:
        source = self.repaired.picture if self.repaired else self.before
        return Enlarged(source, self.plan, self.background)

    @cached_property
    def image(self) -> Image.Image:
        """The restored picture in 8 bits; `after.pixels` has the input's full depth."""
        return self.after.to_pillow()

    def weakened(self, strength: float) -> Self:
        """At this share of the present strength, without running the model again."""
        check_strength(strength)
        if strength == 1:
            return self
        return self.with_strengths([strength * face.strength for face in self.faces])

    def with_strengths(self, strengths: Sequence[float]) -> Self:
        """With a new strength for each of `faces`, without running the model again."""
        if len(strengths) != len(self.faces):
            raise UsageError(f"Give {len(self.faces)} strengths, one for each face.")
        faces = [
            replace(face, strength=check_strength(strength))
            for face, strength in zip(self.faces, strengths, strict=True)
        ]
        after = blend(self.background, self.before.size, self.plan, faces, self.aligned)
        return replace(self, after=after, faces=faces)

    def comparison(self) -> Picture:
        """Before and after, side by side at the result's size."""
        before = self.before.resized(self.after.size)
        before = before.in_colour() if self.after.pixels.ndim == 3 else before
        alphas = [p.alpha for p in (before, self.after) if p.alpha is not None]
        pixels = np.hstack([before.pixels, self.after.pixels])
        return Picture(pixels, np.hstack(alphas) if alphas else None, self.after.metadata)

    def save(self, path: str | os.PathLike[str], format: str | None = None) -> None:
        """Write with the input's metadata and date, in the format that the extension names.

        `format`, such as "png", is for a path that does not tell.
        """
        path = Path(path)
        inputs = identities([self.before.file] if self.before.file else [])
        check_output(path, overwrite=True, inputs=inputs)
        format = format_of(f".{format}" if format else path.suffix)
        with writing(path) as partial, inheriting(partial, self.before.file):
            encode_picture(self.after, partial, format)
