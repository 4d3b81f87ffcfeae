"""Building one result from a picture and its restored crops."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bfrffusion.errors import PictureError
from bfrffusion.faces import geometry
from bfrffusion.faces.background import upscale_background
from bfrffusion.faces.blending import blend_mask, paste
from bfrffusion.faces.colour import anchor_colours
from bfrffusion.faces.face import Face
from bfrffusion.faces.steadying import Steadier
from bfrffusion.media.picture import Picture, to_integers
from bfrffusion.media.reading import require_square
from bfrffusion.options import Choices
from bfrffusion.pretrained.upscaler import Upscaler
from bfrffusion.result import RestoredFace, Result

_SMALL_PICTURE = 2000  # pixels on the longer side, below which the default scale is 2
_LARGEST_RESULT = 500_000_000  # pixels


class Place(NamedTuple):
    """A face, the transform from its picture to its crop, and how to draw its blending mask."""

    face: Face
    to_crop: np.ndarray
    mask: Callable[[], np.ndarray]
    # In a video:
    presence: float = 1
    steadier: Steadier | None = None


def places_of(faces: Sequence[Face], side: int) -> list[Place]:
    to_crops = [geometry.alignment(face.landmarks, side) for face in faces]
    return [
        Place(face, to_crop, partial(blend_mask, to_crop, to_crops, side))
        for face, to_crop in zip(faces, to_crops, strict=True)
    ]


def nearest_the_middle(places: Sequence[Place], picture: Picture) -> list[Place]:
    """One place, if there is any."""
    middle = np.divide(picture.size, 2)
    return sorted(places, key=lambda place: math.dist(place.face.centre, middle))[:1]


def whole_picture(picture: Picture, side: int) -> Place:
    """The place of an aligned face."""
    require_square(picture)
    size = np.array(picture.size)
    from_template = geometry.scaling(*size / geometry.TEMPLATE_SIDE)
    face = Face((0, 0, *picture.size), geometry.transform(from_template, geometry.TEMPLATE), 1)
    return Place(face, geometry.scaling(*side / size), lambda: np.ones((side, side), np.float32))


class Composition:
    """Takes each place's restored crop in turn, so that only a batch of them is held as floats."""

    def __init__(
        self,
        before: Picture,
        places: list[Place],
        choices: Choices,
        exact: bool,
        upscaler: Upscaler | None,
    ) -> None:
        if choices.only_center_face:
            places = nearest_the_middle(places, before)
        self.before, self.places = before, places
        self._strength, self._exact = choices.strength, exact
        self._after, self._faces = before, list[RestoredFace]()
        has_work = bool(places or upscaler)
        size = _result_size(before, choices, has_work)
        self._to_after = geometry.scaling(*np.divide(size, before.size))
        if has_work or size != before.size:
            self._after = before.resized(size)
        if upscaler and not choices.aligned:
            upscale_background(before.pixels, self._after.pixels, self._cover(), upscaler)
        if exact and places:  # the model's own colours, even in a grey picture
            self._after = self._after.in_colour()

    def add(self, place: Place, original: np.ndarray, restored: np.ndarray) -> None:
        if not self._exact:
            if place.steadier:
                restored = place.steadier(place.to_crop, original, restored)
            restored = anchor_colours(restored, original)
        strength = self._strength * place.presence
        base = None if self._exact else original
        paste(self._after.pixels, self._to_canvas(place), strength * place.mask(), restored, base)
        crops = to_integers(original), to_integers(original + strength * (restored - original))
        face = place.face
        self._faces.append(RestoredFace(face.box, face.landmarks, face.score, *crops))

    def result(self) -> Result:
        return Result(self.before, self._after, self._faces)

    def _to_canvas(self, place: Place) -> np.ndarray:
        return self._to_after @ np.linalg.inv(place.to_crop)

    def _cover(self) -> np.ndarray:
        """How much of each pixel belongs to some face, in 8 bits."""
        cover = np.zeros(self._after.size[::-1], np.uint8)
        for place in self.places:
            mask = place.presence * place.mask()
            white = np.ones((*mask.shape, 3), np.float32)
            paste(cover, self._to_canvas(place), mask, white, 0 * white)
        return cover


def _result_size(picture: Picture, choices: Choices, has_work: bool) -> tuple[int, int]:
    if choices.aligned:
        return geometry.TEMPLATE_SIDE, geometry.TEMPLATE_SIDE
    scale = choices.scale or (2 if has_work and max(picture.size) < _SMALL_PICTURE else 1)
    width, height = (round(length * scale) for length in picture.size)
    if width * height > _LARGEST_RESULT:
        raise PictureError(
            f"At scale {scale:g} the result would be {width} x {height},"
            f" past the limit of {_LARGEST_RESULT // 10**6} megapixels."
        )
    return width, height
