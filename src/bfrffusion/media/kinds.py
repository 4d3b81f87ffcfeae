"""Telling pictures and videos from other files, by their first bytes."""

import re
from pathlib import Path
from typing import Literal

from bfrffusion.media.formats import is_picture_name, is_video_name
from bfrffusion.media.signatures import START, is_picture

Kind = Literal["picture", "video"]

_VIDEO = re.compile(
    rb"""....(ftyp(?!M4[ABP]|m[is]f1)|moov|mdat|wide) | \x1a\x45\xdf\xa3 | RIFF....AVI[ ] | FLV\x01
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
                start = file.read(START)
            if is_picture(start):
                return "picture"
            if _VIDEO.match(start):
                return None if path.suffix.lower() in _SOUND else "video"
    except OSError:
        return "picture"  # it may be one, and reading it names the cause
    if is_video_name(path.name) and path.suffix.lower() not in _ALSO_SOURCE_CODE:
        return "video"
    return "picture" if is_picture_name(path.name) else None
