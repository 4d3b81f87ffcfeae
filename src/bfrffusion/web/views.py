"""Drawing a part of a photo at the size of someone's screen, with the pipeline's own blending."""

import io
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from weakref import ref

import numpy as np

from bfrffusion.errors import UsageError
from bfrffusion.faces.geometry import scaling, translation
from bfrffusion.media.encoding import fitted
from bfrffusion.media.picture import Picture, to_8_bits, zoomed
from bfrffusion.pipeline.blending import Blender, CachingBlender
from bfrffusion.web.edits import View
from bfrffusion.web.version import Version

_FACE_SIDE, _FACE_BORDER = 160, 1 / 8
_TINT = [255, 46, 136]
# A thin crack covers only a little of a reduced pixel, and must still show.
_OPACITIES = bytes(round(150 * (level / 255) ** 0.5) for level in range(256))


class Views:
    """Remembers the last few, since a slider asks for the same one at many strengths."""

    def __init__(self) -> None:
        self._blender = lru_cache(4)(_blender)

    def after(self, version: Version, view: View, strengths: Sequence[float]) -> bytes:
        return _jpeg(self._blender(ref(version), view)(strengths))


def before(picture: Picture, view: View) -> bytes:
    return _jpeg(_part(picture, picture.size, view)[0])


def mask(version: Version, view: View) -> bytes:
    """What was filled, as a tint on a transparent PNG."""
    filled, size = version.result.mask, version.result.before.size
    shares = np.zeros(size[::-1], np.uint8) if filled is None else filled * np.uint8(255)
    image, file = _part(Picture(shares), size, view)[0].to_pillow(), io.BytesIO()
    image.putpalette(_TINT * 256)
    image.save(file, "PNG", transparency=_OPACITIES, compress_level=1)
    return file.getvalue()


def face(version: Version, key: str) -> bytes:
    """A thumbnail of one restored face."""
    crop = version.result.faces[version.keys.index(key)].output
    border = round(len(crop) * _FACE_BORDER)
    pixels = to_8_bits(crop[border:-border, border:-border])
    return _jpeg(Picture(pixels).resized((_FACE_SIDE, _FACE_SIDE)))


def _blender(weak: ref[Version], view: View) -> Blender:
    """The cache must not keep a whole enlargement that has been replaced."""
    version = weak()
    assert version
    result = version.result
    part, to_part = _part(result.background, result.before.size, view)
    return CachingBlender(part, to_part, result.plan, result.faces, result.aligned)


def _part(picture: Picture, size: tuple[int, int], view: View) -> tuple[Picture, np.ndarray]:
    """Of the input, which has this `size`, or an enlargement; and the transform from the input."""
    if view.right > size[0] or view.bottom > size[1]:
        raise UsageError("The view lies outside the photo.")
    scale = np.divide(picture.size, size)
    corners = np.array([(view.left, view.top), (view.right, view.bottom)]) * scale
    (left, top), (right, bottom) = corners.round().astype(int)
    place = np.s_[top:bottom, left:right]
    alpha = None if picture.alpha is None else picture.alpha[place]
    cut = replace(picture, pixels=picture.pixels[place], alpha=alpha)
    part = cut.resized(zoomed(cut.size, min(1, view.side / max(cut.size))))
    if part.is_opaque():
        part = replace(part, alpha=None)
    to_cut = translation(-left, -top) @ scaling(*scale)
    return part, scaling(*np.divide(part.size, cut.size)) @ to_cut


def _jpeg(picture: Picture) -> bytes:
    """With the colour profile and no other metadata."""
    file, profile = io.BytesIO(), picture.metadata.icc_profile
    image = fitted(picture, "JPEG").to_pillow()
    image.save(file, "JPEG", quality=93, subsampling=0, icc_profile=profile)
    return file.getvalue()
