"""The stage that brings the whole picture to the result's size."""

from typing import NamedTuple

import cv2
import numpy as np

from bfrffusion.cores import map_cores
from bfrffusion.errors import PictureError
from bfrffusion.faces.blending import blend_mask, outside_of, paste
from bfrffusion.faces.geometry import TEMPLATE_SIDE, scaling, translation, warp
from bfrffusion.media.picture import Picture, to_8_bits, to_floats, to_integers, to_rgb
from bfrffusion.media.tiles import Region, Tile, tiles
from bfrffusion.models.background.running import is_light
from bfrffusion.models.outside.upscaler import Upscaler
from bfrffusion.options import Options
from bfrffusion.pipeline.plan import Plan
from bfrffusion.progress import Progress

_SMALL_PICTURE = 2000  # pixels on the longer side, below which the default scale is 2
_LARGEST_RESULT = 500_000_000  # pixels
_TILE, _LIGHT_TILE = 256, 400  # pixels of the input
_CONTEXT = 32  # computed and thrown away; with 24, seams differ by up to six levels


def default_scale(picture: Picture, gains_detail: bool) -> int:
    return 2 if gains_detail and max(picture.size) < _SMALL_PICTURE else 1


def result_size(
    picture: Picture, plan: Plan, options: Options, upscaler: Upscaler | None
) -> tuple[int, int]:
    if options.aligned:
        return TEMPLATE_SIDE, TEMPLATE_SIDE
    scale = options.scale or default_scale(picture, bool(plan.faces or upscaler))
    width, height = (round(length * scale) for length in picture.size)
    if width * height > _LARGEST_RESULT:
        raise PictureError(
            f"At scale {scale:g} the result would be {width} x {height},"
            f" past the limit of {_LARGEST_RESULT // 10**6} megapixels."
        )
    return width, height


class Enlarged(NamedTuple):
    """A background, with what it was made from."""

    picture: Picture
    plan: Plan
    background: Picture


def enlarge_background(
    picture: Picture,
    size: tuple[int, int],
    plan: Plan,
    upscaler: Upscaler | None,
    progress: Progress,
    earlier: Enlarged | None = None,
) -> Picture:
    """The picture itself, if there is nothing to do. Tiles that `earlier` has are taken from it.

    Faces keep the plain enlargement, since their restoration is a change to that.
    """
    if not upscaler:
        return picture if size == picture.size else picture.resized(size)
    background = picture.resized(size)
    cover = _cover(plan, picture.size, background)
    canvas = background.pixels
    if earlier and earlier.background.pixels.shape != canvas.shape:
        earlier = None
    former = _cover(earlier.plan, picture.size, background) if earlier else cover
    zoom = np.divide(size, picture.size)

    def enlarge(tile: Tile) -> None:
        region = _zoomed(tile.inner, zoom)
        if (
            earlier
            and np.array_equal(picture.pixels[tile.outer], earlier.picture.pixels[tile.outer])
            and np.array_equal(cover[region], former[region])
        ):
            canvas[region] = earlier.background.pixels[region]
        elif (kept := to_floats(cover[region])).min() < 1:
            made = _upscaled(picture, tile, zoom, upscaler)
            mixed = cv2.blendLinear(to_floats(canvas[region]), made, kept, 1 - kept)
            canvas[region] = to_integers(mixed, canvas.dtype)

    light = is_light(upscaler)
    pieces = tiles(picture.pixels.shape, _LIGHT_TILE if light else _TILE, _CONTEXT)
    map_cores(enlarge, pieces, progress, light)
    return background


def _zoomed(region: Region, zoom: np.ndarray) -> Region:
    rows, columns = (
        slice(round(part.start * factor), round(part.stop * factor))
        for part, factor in zip(region, zoom[::-1], strict=True)
    )
    return rows, columns


def _upscaled(picture: Picture, tile: Tile, zoom: np.ndarray, upscaler: Upscaler) -> np.ndarray:
    """A tile through the network, and then from its factor to `zoom`, without the context."""
    rgb = to_rgb(to_floats(picture.pixels[tile.outer]))
    if picture.alpha is not None and (shown := picture.alpha[tile.outer] > 0).any():
        rgb[~shown] = rgb[shown].mean(0)  # or the network would spread invisible colours
    made = upscaler(rgb)
    made = made if picture.pixels.ndim == 3 else cv2.cvtColor(made, cv2.COLOR_RGB2GRAY)
    rows, columns = _zoomed(tile.inner, zoom)
    corner = translation(tile.outer[1].start, tile.outer[0].start)
    to_canvas = scaling(*zoom) @ corner @ scaling(len(rgb) / len(made))
    size = columns.stop - columns.start, rows.stop - rows.start
    return warp(made, translation(-columns.start, -rows.start) @ to_canvas, size)


def _cover(plan: Plan, before: tuple[int, int], background: Picture) -> np.ndarray:
    """How much of each of the result's pixels belongs to a face or is transparent, in 8 bits."""
    after, side = background.size, TEMPLATE_SIDE
    cover = np.zeros(after[::-1], np.uint8)
    if background.alpha is not None:  # the rim of a cut-out is no edge to sharpen
        rim = np.ones((2 * round(2 * after[0] / before[0]) + 1,) * 2, np.uint8)
        cover = cv2.dilate(~to_8_bits(background.alpha), rim)
    white = np.ones((side, side, 3), np.float32)
    for face in plan.faces:
        to_crop = face.to_crop(side)
        mask = np.maximum(blend_mask(to_crop, [], side), 1 - outside_of([face.box], to_crop, side))
        to_canvas = scaling(*np.divide(after, before)) @ np.linalg.inv(to_crop)
        paste(cover, to_canvas, mask * (face.track.presence if face.track else 1), white, None)
    return cover
