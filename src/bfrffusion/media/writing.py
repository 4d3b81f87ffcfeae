"""From a `Picture` to a file."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from bfrffusion.errors import PictureError
from bfrffusion.files import atomic
from bfrffusion.media.deep import write_deep_png, write_deep_tiff
from bfrffusion.media.formats import format_of
from bfrffusion.media.picture import Picture

_QUALITY: dict[str, dict[str, Any]] = {
    "AVIF": {"quality": 95, "subsampling": "4:4:4"},
    "JPEG": {"quality": 95, "subsampling": "4:4:4"},
    "PNG": {"compress_level": 3},  # half the time of the default, for a few per cent in size
    "WEBP": {"lossless": True, "exact": True, "method": 1},
}


def write_picture(
    picture: Picture, path: Path, format: str | None = None, *, unchanged: bool = False
) -> None:
    """Write in `format`, or else in the one that the extension names.

    An `unchanged` picture is copied byte for byte if its own file has that format.
    """
    format = format_of(f".{format}" if format else path.suffix)
    deep = picture.pixels.dtype == np.uint16
    # WebP has no grey, and few programs know 16-bit grey with alpha.
    if format == "WEBP" or (deep and picture.alpha is not None):
        picture = picture.in_colour()
    try:
        with atomic(path) as partial:
            if unchanged and picture.file and picture.format == format:
                shutil.copyfile(picture.file, partial)
            elif deep and format == "PNG":
                write_deep_png(picture, partial)
            elif deep and format == "TIFF":
                write_deep_tiff(picture, partial)
            else:
                _write_8_bits(picture, partial, format)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise PictureError(f"{path}: cannot be written ({cause}).") from error


def _write_8_bits(picture: Picture, path: Path, format: str) -> None:
    image = picture.to_pillow()
    if picture.alpha is not None and format in ("BMP", "JPEG"):
        paper = Image.new(image.mode[:-1], image.size, "white")
        paper.paste(image, mask=image)
        image = paper
    image.save(path, format, **picture.metadata.pillow_options(format), **_QUALITY.get(format, {}))
