"""Putting a picture's metadata where each format keeps it."""

import struct
from typing import Any

from PIL import PngImagePlugin
from PIL.ExifTags import Base

from bfrffusion.media.exif import Tags, encode, in_little_endian
from bfrffusion.media.metadata import (
    IPTC_RESOURCE,
    IPTC_TEXT_KEY,
    SOFTWARE,
    SRGB_CODES,
    XMP_TEXT_KEY,
    Metadata,
)

_LINEAR_PQ_AND_HLG = 8, 16, 18
_NCLX = "color_primaries", "transfer_characteristics", "matrix_coefficients", "full_range_flag"


def blocks_lost_in(metadata: Metadata, format: str) -> list[str]:
    """The blocks that the format cannot hold, by name."""
    tagged = "AVIF", "HEIF", "JP2", "JPEG", "JXL", "PNG", "TIFF", "WEBP"
    blocks: dict[str, tuple[object, tuple[str | None, ...]]] = {
        "EXIF": (metadata.exif, tagged),
        "XMP": (metadata.xmp, tagged),
        "IPTC": (metadata.iptc, ("JP2", "JPEG", "PNG", "TIFF")),
        "the comment": (metadata.comment, ("GIF", "JPEG", "PNG", "PNM")),
        "PNG text": (metadata.text, ("PNG",)),
        "its colour space": (_has_unusual_colour(metadata), ("AVIF", "HEIF", "JXL", "PNG")),
        "its Motion Photo clip": (metadata.clip, (metadata.storage.format,)),
    }
    lost = (name for name, (block, homes) in blocks.items() if block and format not in homes)
    return [*metadata.unread, *lost]


def _has_unusual_colour(metadata: Metadata) -> bool:
    """Whether the picture would look wrong if it were taken for sRGB."""
    primaries, transfer = metadata.cicp or SRGB_CODES
    return not metadata.icc_profile and (primaries > 2 or transfer in _LINEAR_PQ_AND_HLG)


def tags_for(metadata: Metadata, format: str, software: bool = True) -> Tags:
    """The EXIF tags to write. In a TIFF they hold the other blocks too."""
    tags = metadata.exif | ({Base.Software: SOFTWARE} if software else {})
    if metadata.dpi:
        tags[Base.XResolution], tags[Base.YResolution] = metadata.dpi
        tags[Base.ResolutionUnit] = 2  # inches
    if format == "TIFF":
        blocks = {
            Base.XMLPacket: metadata.xmp,
            Base.IPTCNAA: metadata.iptc,
            Base.InterColorProfile: metadata.icc_profile,
        }
        tags |= {tag: block for tag, block in blocks.items() if block}
        return in_little_endian(tags, metadata.exif_layout)
    return tags


def pillow_options(metadata: Metadata, format: str) -> dict[str, Any]:
    """Keywords for `Image.save`."""
    options: dict[str, Any] = {
        "icc_profile": metadata.icc_profile,
        "dpi": metadata.dpi,
        "xmp": metadata.xmp,
        "exif": encode(tags_for(metadata, format), metadata.exif_layout),
        "comment": metadata.comment,
    }
    if format == "HEIF" and metadata.cicp:
        codes = *metadata.cicp, 6, 1  # with BT.601's matrix, in full range
        options["nclx_profile"] = dict(zip(_NCLX, codes, strict=True))
    if format == "PNG":
        options["pnginfo"] = _png_chunks(metadata)
    elif format == "JPEG" and metadata.iptc:
        options["extra"] = _iptc_segment(metadata.iptc)
    return {name: value for name, value in options.items() if value is not None}


def _png_chunks(metadata: Metadata) -> PngImagePlugin.PngInfo:
    chunks = PngImagePlugin.PngInfo()
    coded = {b"cICP": bytes([*metadata.cicp, 0, 1])} if metadata.cicp else {}
    for name, data in (coded | metadata.png_colour).items():
        chunks.add(name, data)
    for key, value in (metadata.text | {"Software": SOFTWARE}).items():
        chunks.add_text(key, value)
    if metadata.comment:
        chunks.add_text("Comment", metadata.comment.decode(errors="replace"))
    if metadata.iptc:
        chunks.add_text(
            IPTC_TEXT_KEY, f"\nIPTC profile\n{len(metadata.iptc):8}\n{metadata.iptc.hex()}\n"
        )
    if metadata.xmp:
        chunks.add_itxt(XMP_TEXT_KEY, metadata.xmp)
    return chunks


def _iptc_segment(iptc: bytes) -> bytes:
    """JPEG's APP13 with the IPTC record alone, since its other resources hold a thumbnail."""
    resource = struct.pack(">4sHHI", b"8BIM", IPTC_RESOURCE, 0, len(iptc)) + iptc
    body = b"Photoshop 3.0\0" + resource + b"\0" * (len(iptc) % 2)
    return b"\xff\xed" + struct.pack(">H", len(body) + 2) + body
