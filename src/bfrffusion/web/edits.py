"""What a visitor asks for, as the page sends it."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from bfrffusion.options import LARGEST_SCALE, Sampling, repairs_in

Share = Annotated[float, Field(ge=0, le=1)]
Coordinate = Annotated[float, Field(ge=-(10**5), le=10**6)]
"""In pixels of the input as displayed."""
Box = tuple[Coordinate, Coordinate, Coordinate, Coordinate]
Key = Annotated[str, Field(pattern=r"^[0-9a-z-]{1,40}$")]

MOST_MARKED = 100
_LARGEST_VIEW = 2560  # pixels a side


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Settings(Message):
    """The part of an edit that suits any photo."""

    model: str
    """A name in the `Catalogue`."""
    fidelity: Share = Sampling.fidelity
    scale: Annotated[int, Field(ge=1, le=LARGEST_SCALE)] | None = None
    strength: Share = 1
    repairs: tuple[str, ...] = ()

    @field_validator("repairs")
    @classmethod
    def _in_order(cls, kinds: tuple[str, ...]) -> tuple[str, ...]:
        return repairs_in(kinds)


class FaceEdit(Message):
    strength: Share | None = None
    """None follows the photo's."""
    skipped: bool = False


class Stroke(Message):
    erase: bool
    radius: Annotated[float, Field(ge=0.5, le=10**4)]
    points: Annotated[list[tuple[Coordinate, Coordinate]], Field(min_length=1)]


class Edit(Settings):
    """Everything that decides a photo's result. It is always sent whole, so it can be repeated."""

    faces: dict[Key, FaceEdit] = {}
    marked: Annotated[dict[Key, Box], Field(max_length=MOST_MARKED)] = {}
    """Faces that the detector missed."""
    strokes: list[Stroke] = []

    def strength_of(self, key: str) -> float:
        face = self.faces.get(key, FaceEdit())
        return 0 if face.skipped else self.strength if face.strength is None else face.strength

    def slow_part(self) -> Self:
        """Two edits that are equal in this differ only in how they are blended."""
        return self.model_copy(update={"strength": 1, "faces": {}})


class Upload(Message):
    name: Annotated[str, Field(max_length=1000)]
    modified: Annotated[float, Field(allow_inf_nan=False)]
    """The file's date, in seconds since 1970."""


class View(Message):
    """A rectangle of the input, and the most pixels that its longer side is drawn with."""

    kind: Literal["before", "after", "mask"]
    left: Annotated[int, Field(ge=0)]
    top: Annotated[int, Field(ge=0)]
    right: int
    bottom: int
    side: Annotated[int, Field(ge=1, le=_LARGEST_VIEW)]

    @model_validator(mode="after")
    def _has_an_area(self) -> Self:
        if self.left >= self.right or self.top >= self.bottom:
            raise ValueError("the rectangle is empty")
        return self
