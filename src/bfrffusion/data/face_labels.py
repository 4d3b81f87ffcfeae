"""Where the faces in a photograph are: the JSON file beside it, to train the detector on."""

from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, ValidationError

from bfrffusion.errors import PictureError
from bfrffusion.models.detector.pyramid import Pose, direction_of

Point = tuple[float, float]
Score = Annotated[float, Field(ge=0, le=1)]


class _Checked(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class FaceLabel(_Checked):
    box: tuple[float, float, PositiveFloat, PositiveFloat]
    """x, y, width and height."""
    landmarks: Annotated[list[Point], Field(min_length=5, max_length=5)] | None = None
    """Without them, the face is taken to be roughly upright."""
    model_labelled: bool = False
    """Whether the landmarks came from a model, which makes them count for less."""
    ignore: bool = False
    """It may or may not be a face, so nothing is learnt from it."""
    difficulty: Score = 0.3
    """A difficult face is shown more often."""

    @property
    def has_peoples_landmarks(self) -> bool:
        return self.landmarks is not None and not self.model_labelled

    @property
    def points(self) -> np.ndarray | None:
        return None if self.landmarks is None else np.array(self.landmarks) @ [1, 1j]

    @property
    def pose(self) -> Pose:
        x, y, width, height = self.box
        direction = 1 if (points := self.points) is None else direction_of(points) or 1
        centre = complex(x + (width - 1) / 2, y + (height - 1) / 2)
        return Pose(centre, direction * (width * height) ** 0.5)


class Labels(_Checked):
    faces: list[FaceLabel]
    hard_negatives: list[tuple[float, float, PositiveFloat, float, Score]] = []
    """Things that look like faces: the centre's x and y, size, angle in radians, and score."""


def read_labels(path: Path) -> Labels:
    try:
        return Labels.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeDecodeError) as error:
        raise PictureError(f"{path}: cannot be read as UTF-8 text ({error}).") from None
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "the file"
        raise PictureError(f"{path}: {place}: {fault['msg']}.") from None
