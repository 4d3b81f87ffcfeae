"""Telling pictures and videos from other files, by their first bytes."""

import re
from pathlib import Path
from typing import Literal

from bfrffusion.media.formats import is_picture_name, is_video_name

Kind = Literal["picture", "video"]

_START = 2064  # bytes; Photo CD's mark lies furthest in
# Those that cannot be restored are here too, so that they fail aloud.
_PICTURE = re.compile(
    rb"""\xff\xd8\xff | \x89PNG | GIF8[79]a | RIFF....WEBP | BM....\0\0\0\0 | %PDF-
    | II[*+]\0 | MM\0[*+]                              # TIFF, and most cameras' raw files
    | IIR[OS] | IIU\0 | II\x1a\0\0\0HEAP | FUJIFILMCCD | \0MRM | FOVb   # the other raw files
    | ....ftyp(avi[fs]|he[iv][cxms]|m[is]f1|crx[ ])
    | \0\0\0\x0c(jP[ ][ ]|JXL[ ]) | \xff\x4f\xff\x51 | \xff\x0a         # JPEG 2000, JPEG XL
    | P[1-6]\s+(\#[^\n]*\s+)*\d+\s+\d+\s | II\xbc\x01                   # PNM, JPEG XR
    | 8BPS | gimp[ ]xcf | AT&TFORM | \x76\x2f\x31\x01 | .{2048}PCD_IPI  # DjVu, OpenEXR, Photo CD
    """,
    re.DOTALL | re.VERBOSE,
)
_VIDEO = re.compile(
    rb"""....(ftyp(?!M4[ABP])|moov|mdat|wide) | \x1a\x45\xdf\xa3 | RIFF....AVI[ ] | FLV\x01
    | \0\0\x01\xba | \x30\x26\xb2\x75 | \x1f\x07\0[\x3f\xbf]            # MPEG, Windows Media, DV
    | (G.{187}){5} | (....G.{187}){5}                                   # MPEG transport streams
    | OggS.{,200}\x80theora | \.RMF | \x06\x0e\x2b\x34                  # Ogg, RealMedia, MXF
    """,
    re.DOTALL | re.VERBOSE,
)
_SOUND = {".aac", ".m4a", ".m4b", ".m4r", ".mka", ".ra", ".weba", ".wma"}  # in videos' containers
_ALSO_SOURCE_CODE = {".mod", ".ts"}


def kind_of(path: Path) -> Kind | None:
    """Where the contents say nothing the name decides, so that a damaged photo is reported."""
    try:
        if path.is_file():  # opening a pipe would wait for ever
            with path.open("rb") as file:
                start = file.read(_START)
            if _PICTURE.match(start):
                return "picture"
            if _VIDEO.match(start):
                return None if path.suffix.lower() in _SOUND else "video"
    except OSError:
        return "picture"  # it may be one, and reading it names the cause
    if is_video_name(path.name) and path.suffix.lower() not in _ALSO_SOURCE_CODE:
        return "video"
    return "picture" if is_picture_name(path.name) else None
