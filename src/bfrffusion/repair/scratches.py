"""Finding cracks, creases, dust and spots, and filling them."""

from collections.abc import Callable

import cv2
import numpy as np

from bfrffusion.cores import map_cores
from bfrffusion.faces.geometry import scaling, translation, warp
from bfrffusion.media.picture import resize, to_floats, to_integers, to_rgb, zoomed
from bfrffusion.media.tiles import Region, Tile, tiles
from bfrffusion.progress import Progress, ignore_progress, part_of_progress

Finder = Callable[[np.ndarray], np.ndarray]
"""From RGB in [0, 1] to each pixel's chance of being damaged."""
Filler = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From RGB in [0, 1] and its holes to RGB."""

_FINDING_TILE, _FILLING_TILE, _CONTEXT = 640, 192, 32
_LARGE = 1000  # pixels on the longer side, above which cracks may be wider than any in training
_LIKELY = 0.5
_SURE, _BATTERED = (0.99, 0.72), (0.0005, 0.006)  # chances, at these shares of certain damage
_DEPTH = 9  # pixels into a hole, beyond which it is filled from a smaller copy
_GRAIN_SOURCES = (9, 13), (-13, 9), (-21, -17), (17, -27), (43, 37), (-71, 53)


def _halved(pixels: np.ndarray) -> np.ndarray:
    return resize(pixels, zoomed((pixels.shape[1], pixels.shape[0]), 0.5))


def _doubled(half: np.ndarray, shape: tuple[int, ...], region: Region) -> np.ndarray:
    """One region of `half`, enlarged to `shape` again."""
    rows, columns = (range(length)[part] for length, part in zip(shape, region, strict=False))
    enlarging = scaling(shape[1] / half.shape[1], shape[0] / half.shape[0])
    return warp(half, translation(-columns[0], -rows[0]) @ enlarging, (len(columns), len(rows)))


def _chances(pixels: np.ndarray, finder: Finder, progress: Progress, parallel: bool) -> np.ndarray:
    """Out of 255. A large scan is also searched at half its size, for wide cracks."""
    chances, wide = np.zeros(pixels.shape[:2], np.uint8), None
    if max(chances.shape) > _LARGE:
        wide = _chances(_halved(pixels), finder, part_of_progress(progress, 0, 0.25), parallel)
        progress = part_of_progress(progress, 0.25, 1)

    def search(tile: Tile) -> None:
        found = finder(to_rgb(to_floats(pixels[tile.outer])))[tile.kept]
        if wide is not None:  # a mistake there does more harm, so it must be surer
            found = np.maximum(found, (_doubled(wide, chances.shape, tile.inner) / 255) ** 2)
        chances[tile.inner] = to_integers(found)

    map_cores(search, tiles(chances.shape, _FINDING_TILE, _CONTEXT), progress, parallel)
    return chances


def find(
    pixels: np.ndarray, finder: Finder, progress: Progress = ignore_progress, parallel: bool = False
) -> np.ndarray:
    """A mask of what is likely damage and joins some that is sure.

    With `parallel`, each core calls the network for a tile of its own.
    """
    chances = _chances(pixels, finder, progress, parallel)
    # On a battered print a doubtful line is most likely a crack; on a whole one, a wire or a twig.
    certain = np.count_nonzero(chances > 255 * _SURE[0]) / chances.size
    sure = 255 * np.interp(certain, _BATTERED, _SURE)
    mask = np.empty(chances.shape, bool)
    for tile in tiles(mask.shape, _FINDING_TILE, 4 * _CONTEXT):
        near = chances[tile.outer]
        labels = cv2.connectedComponents((near > 255 * _LIKELY).view(np.uint8))[1]
        mask[tile.inner] = np.isin(labels[tile.kept], labels[near > sure])
    return mask


def fill(
    pixels: np.ndarray,
    mask: np.ndarray,
    filler: Filler,
    progress: Progress = ignore_progress,
    parallel: bool = False,
) -> np.ndarray:
    """A copy, in which no pixel outside the mask has changed."""
    filled, coarse = pixels.copy(), None
    deep = cv2.erode(mask.view(np.uint8), np.ones((2 * _DEPTH + 1,) * 2, np.uint8)).view(bool)
    if deep.any() and not (smaller := _halved(mask * np.uint8(255)) > 0).all():
        coarse = fill(_halved(pixels), smaller, filler, parallel=parallel)

    def fill_tile(tile: Tile) -> None:
        given, holes = pixels[tile.outer].copy(), mask[tile.outer]
        if coarse is not None:
            enlarged = _doubled(coarse, mask.shape, tile.outer) / np.iinfo(pixels.dtype).max
            given[deep[tile.outer]] = to_integers(enlarged[deep[tile.outer]], pixels.dtype)
            holes = holes & ~deep[tile.outer]
        made = filler(to_rgb(to_floats(given)), holes)
        made += _grain(made, mask[tile.outer])
        made = to_integers(made if pixels.ndim == 3 else made.mean(2), pixels.dtype)
        filled[tile.inner][mask[tile.inner]] = made[tile.kept][mask[tile.inner]]

    damaged = [t for t in tiles(mask.shape, _FILLING_TILE, _CONTEXT) if mask[t.inner].any()]
    map_cores(fill_tile, damaged, progress, parallel)
    return filled


def _grain(rgb: np.ndarray, holes: np.ndarray) -> np.ndarray:
    """Grain from beside the holes, as strong as in the calmest places, where it is all there is."""
    detail = rgb - cv2.GaussianBlur(rgb, (0, 0), 1.5)
    strength = cv2.blur(abs(detail).mean(2), (7, 7))
    clear = cv2.dilate(holes.view(np.uint8), np.ones((5, 5), np.uint8)) == 0
    grain, wanting = np.zeros_like(rgb), holes.copy()
    if clear.any():
        detail *= (np.quantile(strength[clear], 0.2) / (strength + 1e-6)).clip(0, 1)[..., None]
        for offset in _GRAIN_SOURCES:
            served = wanting & np.roll(clear, offset, (0, 1))
            grain[served] = np.roll(detail, offset, (0, 1))[served]
            wanting &= ~served
    return grain
