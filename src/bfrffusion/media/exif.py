"""EXIF tags, cleaned so that whatever was read can be written again."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from PIL import Image
from PIL.ExifTags import IFD, Base

from bfrffusion.media.formats import FORMAT_NAMES

SOFTWARE = "Restored with bfrffusion"
Tags = dict[int, Any]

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


def without_orientation(xmp: bytes) -> bytes:
    return re.sub(rb"""(tiff:Orientation(?:=["']|>))\d""", rb"\g<1>1", xmp)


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


def encode(tags: Tags) -> bytes:
    """An EXIF block: "Exif", two zero bytes, and then a big-endian TIFF header and directory."""
    exif = Image.Exif()
    exif.update(tags)
    return exif.tobytes()


def is_restored(path: Path) -> bool:
    """Whether the file says that this program wrote it."""
    with suppress(Exception), Image.open(path, formats=FORMAT_NAMES) as image:
        return image.getexif().get(Base.Software) == SOFTWARE
    return False
