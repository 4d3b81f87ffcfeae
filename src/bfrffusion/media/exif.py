"""EXIF tags, cleaned so that whatever was read can be written again."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from PIL import Image
from PIL.ExifTags import IFD, Base

Tags = dict[int, Any]

# For each EXIF orientation: whether to mirror, and then how many quarter turns to the left.
UPRIGHT = {
    2: (True, 0),
    3: (False, 2),
    4: (True, 2),
    5: (True, 1),
    6: (False, 3),
    7: (True, 3),
    8: (False, 1),
}

# How the old file stored its pixels, and blocks that `Metadata` carries on their own.
_STALE = {
    *range(254, 267),
    *range(273, 285),
    *range(290, 298),
    *range(317, 348),
    *range(512, 533),
    Base.ExifImageWidth,
    Base.ExifImageHeight,
    IFD.Interop,
    Base.XMLPacket,
    Base.IPTCNAA,
    Base.ImageResources,
    Base.InterColorProfile,
    37724,  # Photoshop's layers
}


def _exif(image: Image.Image) -> Image.Exif:
    try:
        return image.getexif()
    except Exception:  # a damaged block is no reason to refuse good pixels
        return Image.Exif()


def orientation(image: Image.Image) -> Any:
    return _exif(image).get(Base.Orientation, 1)


def read_tags(image: Image.Image) -> Tags:
    """The tags that still hold for a restored, upright picture."""
    exif = _exif(image)
    tags = _writable(exif)
    for directory in (IFD.Exif, IFD.GPSInfo):
        if tags.pop(directory, None) is not None:
            with suppress(Exception):
                tags[directory] = _writable(exif.get_ifd(directory), directory)
    return tags


def _writable(source: Mapping[int, Any], directory: int | None = None) -> Tags:
    tags = {}
    for tag in source.keys() - _STALE:
        with suppress(Exception):  # cameras write values that the standard, and Pillow, forbid
            value = source[tag]
            if isinstance(value, str) and not value.isascii():
                value = value.encode("latin-1")  # the file's own bytes, which are mostly UTF-8
            if tag not in (IFD.Exif, IFD.GPSInfo):
                encode({directory: {tag: value}} if directory else {tag: value})
            tags[tag] = value
    return tags


def encode(tags: Tags, endian: str = ">") -> bytes:
    """An EXIF block: "Exif", two zero bytes, and then a TIFF header and directory."""
    exif = Image.Exif()
    exif.endian = endian
    exif.update(tags)
    return exif.tobytes()
