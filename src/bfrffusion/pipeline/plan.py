"""Which faces of a picture are restored, and how strongly."""

import zlib
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from bfrffusion.errors import UsageError
from bfrffusion.faces.geometry import TEMPLATE_SIDE, alignment, scaling
from bfrffusion.media.picture import Picture

if TYPE_CHECKING:
    from bfrffusion.faces.tracking import Track

_FARTHEST = 10**6  # pixels


@dataclass(slots=True, eq=False)
class PlannedFace:
    """One face of a plan, in pixels of the picture as displayed. Each field may be changed."""

    box: tuple[float, float, float, float]
    """x, y, width and height."""
    landmarks: np.ndarray | None = None
    """`(5, 2)`: eyes, nose and mouth corners. If there are none, they are measured in the box."""
    score: float = 1
    strength: float = 1
    """From 0, which skips the face, to 1."""
    track: Track | None = field(default=None, repr=False)
    """In a video, what follows this face from frame to frame."""
    to_template: np.ndarray | None = field(default=None, repr=False)
    """For an aligned picture, which is stretched where it is not quite square."""
    crop: np.ndarray | None = field(default=None, init=False, repr=False)
    """In a video, what the model is given: the face fused with its neighbouring frames."""

    def to_crop(self, side: int) -> np.ndarray:
        """The transform from the picture to this face's aligned crop."""
        if self.to_template is not None:
            return scaling(side / TEMPLATE_SIDE) @ self.to_template
        assert self.landmarks is not None
        return alignment(self.landmarks, side)

    def check(self) -> None:
        """Raises UsageError, naming the field, for values that no picture could take."""
        if not _are_numbers(self.box, (4,)) or min(self.box[2:]) < 1:
            raise UsageError("box must be four numbers: x, y, and a width and height of 1 or more.")
        if self.landmarks is not None:
            if not _are_numbers(self.landmarks, (5, 2)):
                raise UsageError("landmarks must be five pairs of numbers, or be left out.")
            if np.ptp(self.landmarks, axis=0).max() < 1:
                raise UsageError("landmarks must not all lie on one spot.")
        for name, value in {"score": self.score, "strength": self.strength}.items():
            if not (_are_numbers(value, ()) and 0 <= value <= 1):
                raise UsageError(f"{name} must be a number from 0 to 1, not {value!r}.")

    def check_within(self, size: tuple[int, int]) -> None:
        corner, sides = np.array(self.box[:2]), np.array(self.box[2:])
        if (corner >= size).any() or (corner + sides <= 0).any():
            raise UsageError(f"box lies outside the picture, which is {size[0]} x {size[1]}.")
        if self.landmarks is not None:
            offset = np.mean(self.landmarks, axis=0) - corner - sides / 2
            if np.abs(offset).max() > sides.max():
                raise UsageError(
                    "landmarks lie outside the box; remove them to have them measured."
                )


def _are_numbers(values: Any, shape: tuple[int, ...]) -> bool:
    cells = np.array(values, object)
    return cells.shape == shape and all(
        isinstance(cell, int | float | np.integer | np.floating)
        and not isinstance(cell, bool)
        and -_FARTHEST < cell < _FARTHEST
        for cell in cells.flat
    )


@dataclass(slots=True, eq=False)
class Plan:
    """From `Restorer.plan`. Change its faces, remove some or add some, and pass it to `restore`."""

    faces: list[PlannedFace]
    checksum: int | None = field(default=None, repr=False)
    """Of the picture that it was made for, if that is known."""
    title: str = field(default="the plan", repr=False)
    """Names it in messages."""

    def check(self, picture: Picture) -> None:
        if self.checksum is not None and self.checksum != checksum_of(picture):
            raise UsageError("the plan was made for another picture.")
        for number, face in enumerate(self.faces, 1):
            try:
                face.check()
                face.check_within(picture.size)
            except UsageError as error:
                raise UsageError(f"face {number} of {self.title}: {error}") from None


def checksum_of(picture: Picture) -> int:
    """Of every eighth row, which tells pictures apart in a few milliseconds."""
    return zlib.crc32(picture.pixels[::8].tobytes(), zlib.crc32(bytes(str(picture.size), "ascii")))
