"""The stage that mends the whole print, before its faces are looked for."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import cv2
import numpy as np

from bfrffusion.media.picture import Picture, resize, zoomed
from bfrffusion.models.repair.running import RepairNetworks
from bfrffusion.progress import Progress, part_of_progress
from bfrffusion.repair import fading, halftone, scratches
from bfrffusion.repair.masks import require_fit

_GLANCE = 384  # pixels on the longer side
_PLAINLY_SCRATCHED = 0.012  # of the pixels
_PLAINLY_FADED = 0.06  # how far some tone would move


@dataclass(frozen=True, eq=False)
class Repaired:
    picture: Picture
    """The input itself, if nothing has changed."""
    kinds: Collection[str] = ()
    found: np.ndarray | None = None
    """What `scratches` found."""
    mask: np.ndarray | None = None
    """All that was filled."""


def repair(
    picture: Picture,
    kinds: Collection[str],
    mask: np.ndarray | None,
    networks: RepairNetworks,
    earlier: Repaired | None,
    progress: Progress,
) -> Repaired:
    """`earlier` is of the same picture, and saves searching it again."""
    pixels, found = picture.pixels, None
    if mask is not None:
        require_fit(mask, picture.size)
    if "halftone" in kinds:
        pixels = halftone.descreened(pixels, part_of_progress(progress, 0, 0.2))
    # Judged before the filling, so that a stroke of a brush does not change the whole picture.
    hidden = _hidden(picture)
    ignored = hidden if mask is None else mask if hidden is None else mask | hidden
    tones = fading.fresh_tones(pixels, networks.curves, ignored) if "fading" in kinds else None
    if "scratches" in kinds:
        if earlier and ("halftone" in earlier.kinds) == ("halftone" in kinds):
            found = earlier.found
        if found is None:
            report = part_of_progress(progress, 0.2, 0.7)
            found = scratches.find(pixels, networks.finder, report, networks.are_light)
            if hidden is not None:  # the edge of what is invisible is no crack
                found &= cv2.dilate(hidden.view(np.uint8), np.ones((15, 15), np.uint8)) == 0
        mask = found.copy() if mask is None else mask | found
    if mask is not None and mask.any():
        report = part_of_progress(progress, 0.7, 1)
        pixels = scratches.fill(pixels, mask, networks.filler, report, networks.are_light)
    if tones is not None:
        pixels = fading.with_tones(pixels, tones)
    if pixels is not picture.pixels:
        picture = replace(picture, pixels=pixels, encoded=None)
    return Repaired(picture, kinds, found, mask)


def _hidden(picture: Picture) -> np.ndarray | None:
    return None if picture.alpha is None or picture.is_opaque() else picture.alpha == 0


def _glance(pixels: np.ndarray) -> np.ndarray:
    height, width = pixels.shape[:2]
    if max(height, width) >= 4 * _GLANCE and min(height, width) > 1:
        # OpenCV halves ten times as fast as it averages by any other factor.
        even = pixels[: height // 2 * 2, : width // 2 * 2]
        return _glance(resize(even, (width // 2, height // 2)))
    return resize(pixels, zoomed((width, height), min(1, _GLANCE / max(height, width))))


def plain_damage(pixels: np.ndarray, networks: RepairNetworks) -> list[str]:
    """The kinds of repair that a glance shows the need for."""
    if halftone.screen_pitch(pixels):
        return ["halftone"]  # its dots would pass for dust
    small = _glance(pixels)
    tones = fading.fresh_tones(small, networks.curves)
    moved = 0 if tones is None else abs(tones - np.linspace(0, 1, len(tones))[:, None]).mean()
    signs = {
        "scratches": scratches.find(small, networks.finder).mean() > _PLAINLY_SCRATCHED,
        "fading": moved > _PLAINLY_FADED,
    }
    return [kind for kind, is_plain in signs.items() if is_plain]
