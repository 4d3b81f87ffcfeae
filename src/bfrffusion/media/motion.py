"""The clip that a Motion Photo carries behind its still picture."""

import re
import struct

from bfrffusion.media.boxes import boxes_in

_MP4 = re.compile(rb"ftyp(?<=\0\0\0.ftyp)(isom|iso\d|mp4[12]|qt  |avc1)", re.S)


def clip_in(data: bytes, format: str) -> bytes:
    """All from the clip's start on, since phones find it by its distance from the file's end."""
    if format in ("AVIF", "HEIF"):
        return next((data[box.start :] for box in boxes_in(data) if box.kind == b"mpvd"), b"")
    if format != "JPEG" or not (found := _MP4.search(data)):
        return b""
    return data[min(found.start() - 4, _samsung_trailer_at(data)) :]


def with_clip(still: bytes, clip: bytes) -> bytes:
    """In a HEIC, Samsung also notes the clip's distance from the file's start."""
    if clip[4:8] == b"mpvd":
        size, place = (int.from_bytes(clip[:4]) - 8).to_bytes(4), (len(still) + 8).to_bytes(4)
        clip = re.sub(b"(?s)mpv2...." + re.escape(size), lambda _: b"mpv2" + place + size, clip)
    return still + clip


def _samsung_trailer_at(data: bytes) -> int:
    """Its index comes last, and gives each entry's distance back from the index."""
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    if not data.endswith(b"SEFT") or data[start : start + 4] != b"SEFH":
        return len(data)
    entries = data[start + 12 :][: 12 * int.from_bytes(data[start + 8 : start + 12], "little")]
    return start - max((back for (back,) in struct.iter_unpack("<4xI4x", entries)), default=0)
