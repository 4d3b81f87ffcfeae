"""Compressing a result about as hard as its input was."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bfrffusion.media.metadata import Metadata, Storage
from bfrffusion.media.picture import Picture

Step = dict[str, Any]
"""An encoder's keywords. "colours" asks for a palette of that many."""

_GROWTH = 2.8  # of the bytes per pixel, which keeps the whole file under three times the input
_SMALL_FILE = 2048  # bytes, below which the headers are most of a file
_SAMPLE, _BAND = 2**19, 64  # pixels, and rows of which a sample is made
_QUALITIES = 95, 92, 89, 85, 80, 75, 68, 60, 50, 40, 30, 20, 12, 6, 2


def steps_for(format: str, storage: Storage) -> list[Step]:
    """The ways to write a format, from the finest to the smallest."""
    counts = [n for n in (256, 128, 64, 32, 16, 4, 2) if n >= (storage.colours or 257)]
    palettes: list[Step] = [{"colours": count} for count in counts]
    match format:
        case "JPEG":
            # Pillow's buffer for optimised codes overflows on pictures that compress badly.
            rest = {"optimize": 0 < storage.bytes_per_pixel < 0.1}
            chroma = "4:2:0" if storage.subsampled else "4:4:4"
            lower = [rest | {"quality": q, "subsampling": chroma} for q in _QUALITIES]
            return [rest | {"quality": 95, "subsampling": "4:4:4"}, *lower[chroma == "4:4:4" :]]
        case "AVIF":  # speed 8 takes a third of the default's time, for 3% in size
            return [{"quality": q, "subsampling": "4:4:4", "speed": 8} for q in _QUALITIES]
        case "HEIF":  # its scale is x265's, on which 80 is as fine as JPEG's 95
            quick = {"preset": "ultrafast"}  # a sixth of the default's time, for 10 to 30% in size
            return [{"quality": q, "enc_params": quick} for q in range(80, 0, -4)]
        case "WEBP":
            efforts: list[Step] = [{"method": 0, "quality": 20}, {"method": 4}]
            lossless = [{"lossless": True, "exact": True} | effort for effort in efforts]
            return [*lossless[: 2 - storage.lossy], *({"quality": q} for q in (98, *_QUALITIES))]
        case "JXL":  # a distance of 1 is just invisible
            lossless = [{"lossless": True, "effort": effort} for effort in (3, 7)]
            return [*lossless, *({"distance": 0.2 * 1.35**n} for n in range(17))]
        case "JP2" | "J2K":  # by PSNR
            return [{}, *({"level": level} for level in (60, 55, *range(52, 16, -2)))]
        case "PNG":  # level 3 takes half the time of the default, for a few per cent in size
            return [{"compress_level": 3}, {"compress_level": 9}, *palettes]
        case "TIFF" if storage.lossy:
            return [{"compression": "jpeg", "quality": q} for q in _QUALITIES]
        case "TIFF":
            return [*[{}] * (not storage.compressed), {"compression": "zlib"}, *palettes]
    return [{}, *palettes]


def within_budget(
    pictures: Sequence[Picture],
    format: str,
    encode: Callable[[Sequence[Picture], Step], bytes],
    steps: Sequence[Step] | None = None,
) -> bytes:
    """The finest encoding that is small enough. Another format than the input's has no budget."""
    first, storage = pictures[0], pictures[0].metadata.storage
    *finer, last = steps or steps_for(format, storage.of(format))
    if storage.format != format:
        return encode(pictures, [*finer, last][0])

    def fits(data: bytes, held: Sequence[Picture]) -> bool:
        pixels = sum(picture.size[0] * picture.size[1] for picture in held)
        return len(data) <= max(_GROWTH * storage.bytes_per_pixel * pixels, _SMALL_FILE)

    sample = _sample(first) if len(pictures) == 1 else []
    for step in finer:
        if sample and not fits(encode(sample, step), sample):
            continue
        if fits(data := encode(pictures, step), pictures):
            return data
    return encode(pictures, last)


def _sample(picture: Picture) -> list[Picture]:
    """Bands from all over a large picture, on which a step can be tried in little time."""
    width, height = picture.size
    if (every := min(width * height // _SAMPLE, height // _BAND // 4)) < 3:
        return []
    rows = np.arange(height) // _BAND % every == every // 2
    alpha = None if picture.alpha is None else picture.alpha[rows]
    metadata = Metadata(storage=picture.metadata.storage)
    return [replace(picture, pixels=picture.pixels[rows], alpha=alpha, metadata=metadata)]
