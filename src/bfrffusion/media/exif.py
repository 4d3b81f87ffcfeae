"""EXIF tags, cleaned so that whatever was read can be written again."""

import re
import struct
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from PIL import Image
from PIL.ExifTags import IFD, Base, Interop

Tags = dict[int, Any]
_PREFIX, _HEADER = b"Exif\0\0", 8
PHOTOSHOP_LAYERS = 37724
_UNDEFINED = 7  # TIFF's type for plain bytes
_LARGEST_BLOCK = 65533  # that a JPEG holds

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

# How a TIFF stores its pixels.
LAYOUT = {
    *range(254, 267),
    *range(273, 285),
    *range(290, 297),
    Base.Predictor,
    *range(320, 348),
    *range(512, 533),
}
# How the old file stored its pixels, and blocks that `Metadata` carries on their own.
_STALE = {
    *LAYOUT,
    Base.ExifImageWidth,
    Base.ExifImageHeight,
    IFD.Interop,
    Base.XMLPacket,
    Base.IPTCNAA,
    Base.ImageResources,
    Base.InterColorProfile,
    PHOTOSHOP_LAYERS,
}


def _exif(image: Image.Image) -> Image.Exif:
    try:
        return image.getexif()
    except Exception:  # a damaged block is no reason to refuse good pixels
        return Image.Exif()


def stored_tag(image: Image.Image, tag: int) -> Any:
    # Pillow reads tags on demand, and the caller may have closed the file.
    with suppress(Exception):
        return _exif(image).get(tag)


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
    with suppress(Exception):  # where a camera says that its colours are Adobe RGB
        index = Interop.InteropIndex
        tags[IFD.Exif][IFD.Interop] = {index: str(exif.get_ifd(IFD.Interop)[index])}
    return tags


@dataclass(frozen=True)
class Layout:
    """What values that only their camera understands rely on."""

    endian: str = "<"
    maker_note_at: int = 0
    """A maker's note points into itself by offsets from the block's start."""

    @classmethod
    def of(cls, image: Image.Image, tags: Tags) -> Layout:
        block = (image.info.get("exif") or b"").removeprefix(_PREFIX)
        note = tags.get(IFD.Exif, {}).get(Base.MakerNote)
        place = block.find(note) if isinstance(note, bytes) and len(note) > _HEADER else 0
        return cls(_exif(image).endian or "<", place if place >= _HEADER else 0)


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


def encode(tags: Tags, layout: Layout | None = None) -> bytes:
    """An EXIF block: "Exif", two zero bytes, and then a TIFF header and directory."""
    exif, layout = Image.Exif(), layout or Layout()
    exif.endian = endian = layout.endian
    exif.update(tags)
    plain, start = exif.tobytes(), layout.maker_note_at
    if not start or start + len(plain) > _LARGEST_BLOCK:
        return plain
    # The note stays where it was, and the directories follow it, written around a stand-in.
    note = tags[IFD.Exif][Base.MakerNote]
    exif[IFD.Exif] = tags[IFD.Exif] | {Base.MakerNote: b"?"}
    end = start + len(note) + (start + len(note)) % 2
    directories = exif.tobytes(end).removeprefix(_PREFIX)[_HEADER:]
    entry = struct.pack(f"{endian}HHII", Base.MakerNote, _UNDEFINED, len(note), start)
    tag, one = struct.pack(f"{endian}H", Base.MakerNote), struct.pack(f"{endian}I", 1)
    stand_in = re.escape(tag) + b".." + re.escape(one + b"?\0\0\0")
    header = plain.removeprefix(_PREFIX)[:4] + struct.pack(f"{endian}I", end)
    before = (header.ljust(start, b"\0") + note).ljust(end, b"\0")
    return _PREFIX + before + re.sub(stand_in, lambda _: entry, directories, count=1)


def in_little_endian(tags: Tags, layout: Layout) -> Tags:
    """For a TIFF. A comment in Unicode has the byte order of the block around it."""
    comment = tags.get(IFD.Exif, {}).get(Base.UserComment)
    if layout.endian == "<" or not (isinstance(comment, bytes) and comment.startswith(b"UNICODE")):
        return tags
    text = comment[8:].decode("utf-16-be", "replace").encode("utf-16-le")
    return tags | {IFD.Exif: tags[IFD.Exif] | {Base.UserComment: comment[:8] + text}}
