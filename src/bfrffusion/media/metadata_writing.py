"""Putting a picture's metadata where each format keeps it."""

import struct
from typing import Any

from PIL import PngImagePlugin
from PIL.ExifTags import Base

from bfrffusion.media.exif import Tags, encode, in_little_endian
from bfrffusion.media.metadata import IPTC_RESOURCE, IPTC_TEXT_KEY, SOFTWARE, XMP_TEXT_KEY, Metadata


def blocks_lost_in(metadata: Metadata, format: str) -> list[str]:
    """The blocks that the format cannot hold, by name."""
    tagged = "AVIF", "HEIF", "JPEG", "PNG", "TIFF", "WEBP"
    blocks: dict[str, tuple[object, tuple[str, ...]]] = {
        "EXIF": (metadata.exif, tagged),
        "XMP": (metadata.xmp, tagged),
        "IPTC": (metadata.iptc, ("JPEG", "PNG", "TIFF")),
        "the comment": (metadata.comment, ("GIF", "JPEG", "PNG")),
        "PNG text": (metadata.text, ("PNG",)),
        "its colour space": (_has_unusual_heif_colour(metadata), ("HEIF",)),
    }
    lost = (name for name, (block, homes) in blocks.items() if block and format not in homes)
    return [*metadata.unread, *lost]


def _has_unusual_heif_colour(metadata: Metadata) -> bool:
    primaries = (metadata.heif_colour or {}).get("color_primaries", 1)
    return not metadata.icc_profile and primaries > 2  # 1 is sRGB's, and 2 says nothing


def tags_for(metadata: Metadata, format: str) -> Tags:
    """The EXIF tags to write. In a TIFF they hold the other blocks too."""
    tags = metadata.exif | {Base.Software: SOFTWARE}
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
    if format == "HEIF":
        options["nclx_profile"] = metadata.heif_colour
    if format == "PNG":
        options["pnginfo"] = _png_chunks(metadata)
    elif format == "JPEG" and metadata.iptc:
        options["extra"] = _iptc_segment(metadata.iptc)
    return {name: value for name, value in options.items() if value is not None}


def _png_chunks(metadata: Metadata) -> PngImagePlugin.PngInfo:
    chunks = PngImagePlugin.PngInfo()
    for name, data in metadata.png_colour.items():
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
