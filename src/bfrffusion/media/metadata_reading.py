"""Collecting a picture's metadata from what Pillow has read."""

import re
import struct
from collections.abc import Iterator
from numbers import Real
from typing import Any

from PIL import Image, TiffTags
from PIL.ExifTags import Base

from bfrffusion.media.exif import PHOTOSHOP_LAYERS, Layout, read_tags, stored_tag
from bfrffusion.media.metadata import IPTC_RESOURCE, IPTC_TEXT_KEY, XMP_TEXT_KEY, Metadata
from bfrffusion.media.xmp import freshened

_MP_ENTRIES = 0xB002
_PATHS = range(2000, 2998)  # among Photoshop's resources
_EXTENDED_XMP = b"http://ns.adobe.com/xmp/extension/"
_PER_INCH = {2: 1, 3: 2.54}  # by the unit of resolution
_CARRIED_APART = XMP_TEXT_KEY, "Raw profile type exif", "Software"


def read_metadata(image: Image.Image, orientation: int) -> Metadata:
    """From a loaded image, for pixels that are turned upright from this EXIF orientation."""
    info = image.info
    # Asking an animated PNG for its text would decode it to the end.
    moving = getattr(image, "is_animated", False)
    text = {} if moving else dict(getattr(image, "text", {}))
    if moving and image.format == "PNG":
        text = {key: value for key, value in info.items() if isinstance(value, str)}
    iptc = info.get("photoshop", {}).get(IPTC_RESOURCE) or _pop_png_iptc(text)
    loop = info.get("loop")  # a GIF counts the repeats, and the other formats the plays
    gif, tags = image.format == "GIF", read_tags(image)
    dpi = [
        float(x)
        for x in info.get("dpi") or _exif_dpi(image)
        if isinstance(x, Real) and float(x) > 1
    ]
    xmp, clip, cicp = info.get("xmp") or b"", info.get("clip", b""), info.get("cicp")
    return Metadata(
        icc_profile=info.get("icc_profile"),
        dpi=(dpi[0], dpi[1]) if len(dpi) == 2 else None,
        exif=tags,
        xmp=freshened(xmp.encode() if isinstance(xmp, str) else xmp, orientation, len(clip))
        or None,
        iptc=_tiff_iptc(image) or iptc,
        comment=info.get("comment") if image.format != "PNG" else None,
        text={key: value for key, value in text.items() if key not in _CARRIED_APART},
        png_colour=_png_colour(info),
        milliseconds=info.get("duration", 0),
        plays=int(gif) if loop is None else loop and loop + gif,
        is_cover=bool(info.get("primary") or (info.get("default_image") and not image.tell())),
        cicp=cicp if cicp and (cicp[0] > 2 or cicp[1] not in (2, 13)) else None,  # 2 says nothing
        clip=clip,
        orientation=orientation,
        exif_layout=Layout.of(image, tags),
        unread=tuple(_unread(image)),
    )


def _exif_dpi(image: Image.Image) -> list[Any]:
    """From a TIFF's own tags, or from EXIF in a format that has no other place for it."""
    unit = _PER_INCH.get(stored_tag(image, Base.ResolutionUnit) or 2, 0)
    counts = (stored_tag(image, tag) for tag in (Base.XResolution, Base.YResolution))
    return [unit * float(count) for count in counts if isinstance(count, Real)]


def _unread(image: Image.Image) -> Iterator[str]:
    kinds = [e["Attribute"]["MPType"] for e in getattr(image, "mpinfo", {}).get(_MP_ENTRIES, [])]
    info = image.info
    if info.get("depth_images") or info.get("aux") or any("Thumbnail" not in k for k in kinds[1:]):
        yield "its depth map, HDR map or second view"
    if any(data.startswith(_EXTENDED_XMP) for _, data in getattr(image, "applist", [])):
        yield "extended XMP"
    bits = getattr(image, "tag_v2", {}).get(Base.BitsPerSample, (8,))
    if image.mode in ("CMYK", "LAB") and bits[0] > 8:
        yield "16-bit depth"
    if len(bits) > len(image.getbands()):
        yield "a further channel"
    if stored_tag(image, PHOTOSHOP_LAYERS):
        yield "Photoshop's layers"
    resources = re.findall(rb"(?s)8BIM(..)", stored_tag(image, Base.ImageResources) or b"")
    if any(
        code in _PATHS for code in [*info.get("photoshop", ()), *map(int.from_bytes, resources)]
    ):
        yield "Photoshop's paths"


def _tiff_iptc(image: Image.Image) -> bytes | None:
    tags = getattr(image, "tag_v2", None)
    if tags is None or Base.IPTCNAA not in tags:
        return None
    tags.tagtype[Base.IPTCNAA] = TiffTags.UNDEFINED  # Photoshop calls these bytes numbers
    try:
        record = tags[Base.IPTCNAA]
    except ValueError:  # Pillow reads tags on demand, and the caller has closed the file
        return None
    return record if isinstance(record, bytes) else None


def _pop_png_iptc(text: dict[str, str]) -> bytes | None:
    """A name, a length and hexadecimal digits. Any other form stays as the text that it is."""
    found = re.fullmatch(r"\n.*\n *\d+\n(1c(?:[0-9a-f]{2}|\n)+)", text.get(IPTC_TEXT_KEY, ""))
    if found:
        del text[IPTC_TEXT_KEY]
    return bytes.fromhex(found[1]) if found else None


def _png_colour(info: dict[Any, Any]) -> dict[bytes, bytes]:
    chunks = {b"cICP": info["cicp_chunk"]} if info.get("cicp_chunk") else {}
    if "srgb" in info:
        chunks[b"sRGB"] = bytes([info["srgb"]])
    if "gamma" in info:
        chunks[b"gAMA"] = struct.pack(">I", round(info["gamma"] * 1e5))
    if "chromaticity" in info:
        chunks[b"cHRM"] = b"".join(struct.pack(">I", round(x * 1e5)) for x in info["chromaticity"])
    return chunks
