"""From a `Picture` to a file."""

import io
import shutil
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image
from PIL.ExifTags import Base

from bfrffusion.errors import PictureError
from bfrffusion.files import atomic
from bfrffusion.media.formats import format_of
from bfrffusion.media.picture import Picture

_QUALITY: dict[str, dict[str, Any]] = {
    "AVIF": {"quality": 95, "subsampling": "4:4:4"},
    "JPEG": {"quality": 95, "subsampling": "4:4:4"},
    "PNG": {"compress_level": 3},  # half the time of the default, for a few per cent in size
    "WEBP": {"lossless": True, "exact": True, "method": 1},
}
_PNG_HEADER = 33  # bytes: the signature and IHDR


def write_picture(
    picture: Picture, path: Path, format: str | None = None, *, unchanged: bool = False
) -> None:
    """Write in `format`, or else in the one that the extension names.

    An `unchanged` picture is copied byte for byte if its own file has that format.
    """
    format = format or format_of(path.suffix)
    deep = picture.pixels.dtype == np.uint16
    # WebP has no grey, and few programs know 16-bit grey with alpha.
    if format == "WEBP" or (deep and picture.alpha is not None):
        picture = picture.in_colour()
    try:
        with atomic(path) as partial:
            if unchanged and picture.file and picture.format == format:
                shutil.copyfile(picture.file, partial)
            elif deep and format == "PNG":
                _write_16_bit_png(picture, partial)
            elif deep and format == "TIFF":
                _write_16_bit_tiff(picture, partial)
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


def _write_16_bit_png(picture: Picture, path: Path) -> None:
    """OpenCV has the depth and Pillow has the metadata, so each makes its part of the file."""
    pixels = picture.channels()
    if pixels.ndim == 3:
        pixels = pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]
    encoded = cv2.imencode(".png", pixels)[1].tobytes()
    carrier = io.BytesIO()
    Image.new("L", (1, 1)).save(carrier, "PNG", **picture.metadata.pillow_options("PNG"))
    chunks = carrier.getvalue().rpartition(b"IDAT")[0][_PNG_HEADER:-4]
    path.write_bytes(encoded[:_PNG_HEADER] + chunks + encoded[_PNG_HEADER:])


def _write_16_bit_tiff(picture: Picture, path: Path) -> None:
    import tifffile  # only these files need it

    metadata = picture.metadata
    tags = metadata.tags()
    words = {tag: value.encode() for tag, value in tags.items() if isinstance(value, str)}
    software, description = words.pop(Base.Software), words.pop(Base.ImageDescription, None)
    extra: list[Any] = [(tag, "s", 0, value, True) for tag, value in words.items()]
    if metadata.xmp:
        extra.append((Base.XMLPacket, "B", len(metadata.xmp), metadata.xmp, True))
    tifffile.imwrite(
        path,
        picture.channels(),
        photometric="rgb" if picture.pixels.ndim == 3 else "minisblack",
        extrasamples=None if picture.alpha is None else ["unassalpha"],
        iccprofile=metadata.icc_profile,
        resolution=metadata.dpi,
        software=software,
        description=description,
        extratags=extra,
        metadata=None,
    )
