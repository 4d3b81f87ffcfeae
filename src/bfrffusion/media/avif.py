"""AVIF of 10 or 12 bits, and the colour codes that Pillow passes over."""

import re
import struct

import numpy as np

from bfrffusion.media.boxes import box, boxes_in, find_box
from bfrffusion.media.compression import Step
from bfrffusion.media.libraries import codecs_library
from bfrffusion.media.metadata import Cicp
from bfrffusion.media.metadata_writing import pillow_options
from bfrffusion.media.picture import Picture, narrowed

_CODES = re.compile(rb"(?<=\0\0\0\x13colrnclx)....", re.S)
_HIGH_DEPTH, _TWELVE_BITS = 0x40, 0x20
_LOCATION = struct.Struct(">HHHII")  # as libavif writes it: item, 0, 1 extent, offset and length


def depth_and_colour(data: bytes) -> tuple[int, Cicp | None]:
    """The main picture's properties come first, before those of alpha or a gain map."""
    properties = find_box(find_box(find_box(data, b"meta")[4:], b"iprp"), b"ipco")
    flags = int.from_bytes(find_box(properties, b"av1C")[2:3])
    codes = _CODES.search(properties)
    bits = 12 if flags & _TWELVE_BITS else 10 if flags & _HIGH_DEPTH else 8
    return bits, struct.unpack(">HH", codes[0]) if codes else None


def with_colour(data: bytes, cicp: Cicp | None) -> bytes:
    """Pillow labels all that it writes as sRGB."""
    if not cicp:
        return data
    header, mark, rest = data.partition(b"mdat")
    return _CODES.sub(lambda _: struct.pack(">HH", *cicp), header) + mark + rest


def encode_deep_avif(picture: Picture, step: Step) -> bytes:
    metadata = picture.metadata
    bits = 10 if metadata.storage.bits == 10 else 12
    primaries, transfer = metadata.cicp or ((2, 2) if metadata.icc_profile else (1, 13))
    data = codecs_library().avif_encode(
        np.ascontiguousarray(narrowed(picture.channels(), bits)),
        step["quality"],
        speed=step["speed"],
        bitspersample=bits,
        pixelformat="yuv444",
        primaries=primaries,
        transfer=transfer,
        iccprofile=metadata.icc_profile,
        numthreads=0,
    )
    items = {b"Exif\0": bytes(4) + pillow_options(metadata, "AVIF")["exif"][6:]}
    if metadata.xmp:
        items[b"mime\0application/rdf+xml\0"] = metadata.xmp
    return _with_items(bytes(data), items)


def _with_items(data: bytes, items: dict[bytes, bytes]) -> bytes:
    """imagecodecs writes no EXIF or XMP, so they are added to its file as items of these types."""
    ftyp, meta, mdat = boxes_in(data)
    parts = {each.kind: bytes(each.body) for each in boxes_in(meta.body[4:])}
    places, end = list(_LOCATION.iter_unpack(parts[b"iloc"][8:])), len(data)
    primary, parts[b"iref"] = parts[b"pitm"][4:], parts.get(b"iref", bytes(4))
    for item, (kind, content) in enumerate(items.items(), len(places) + 1):
        places.append((item, 0, 1, end, len(content)))
        parts[b"iinf"] += box(b"infe", struct.pack(">B3xH2x", 2, item), kind)
        parts[b"iref"] += box(b"cdsc", struct.pack(">HH", item, 1), primary)
        end += len(content)
    count = len(places).to_bytes(2)
    parts[b"iinf"] = bytes(4) + count + parts[b"iinf"][6:]

    def header(shift: int) -> bytes:
        moved = (_LOCATION.pack(*rest, offset + shift, size) for *rest, offset, size in places)
        located = parts | {b"iloc": parts[b"iloc"][:6] + count + b"".join(moved)}
        inner = (box(*part) for part in located.items())
        return box(b"ftyp", ftyp.body) + box(b"meta", bytes(4), *inner)

    return header(len(header(0)) - mdat.start) + box(b"mdat", mdat.body, *items.values())
