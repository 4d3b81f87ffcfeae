"""What a picture file holds besides its pixels."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self

from PIL import Image, PngImagePlugin
from PIL.ExifTags import Base

from bfrffusion.media.exif import Layout, Tags, encode, in_little_endian, read_tags
from bfrffusion.media.xmp import freshened

SOFTWARE = "Restored with bfrffusion"
_IPTC_RESOURCE, _MP_ENTRIES = 0x0404, 0xB002
_EXTENDED_XMP = b"http://ns.adobe.com/xmp/extension/"
_XMP_TEXT_KEY = "XML:com.adobe.xmp"
_IPTC_TEXT_KEY = "Raw profile type iptc"  # where ExifTool and ImageMagick keep it in a PNG
_CARRIED_APART = _XMP_TEXT_KEY, "Raw profile type exif", "Software"


@dataclass(frozen=True)
class Metadata:
    icc_profile: bytes | None = None
    dpi: tuple[float, float] | None = None
    exif: Tags = field(default_factory=dict)
    xmp: bytes | None = None
    iptc: bytes | None = None
    comment: bytes | None = None
    text: dict[str, str] = field(default_factory=dict)
    png_colour: dict[bytes, bytes] = field(default_factory=dict)
    """PNG's own chunks that say what the values mean."""
    milliseconds: float = 0
    """For how long an animation shows this frame."""
    plays: int = 1
    """How often an animation runs; 0 for ever."""
    is_cover: bool = False
    """Whether this picture stands for a file of several: in a HEIF, or outside an animated PNG."""
    heif_colour: dict[str, int] | None = None
    """HEIF's codes for what the values mean."""
    exif_layout: Layout = field(default_factory=Layout)
    unread: tuple[str, ...] = ()
    """What the file has besides, by name."""

    @classmethod
    def of(cls, image: Image.Image, orientation: int) -> Self:
        """From a loaded image, for pixels that are turned upright from this EXIF orientation."""
        info = image.info
        # Asking an animated PNG for its text would decode it to the end.
        moving = getattr(image, "is_animated", False)
        text = {} if moving else dict(getattr(image, "text", {}))
        if moving and image.format == "PNG":
            text = {key: value for key, value in info.items() if isinstance(value, str)}
        iptc = info.get("photoshop", {}).get(_IPTC_RESOURCE) or _pop_png_iptc(text)
        loop = info.get("loop")  # a GIF counts the repeats, and the other formats the plays
        gif, tags = image.format == "GIF", read_tags(image)
        dpi = [float(x) for x in info.get("dpi", ()) if isinstance(x, Real) and float(x) > 1]
        xmp = info.get("xmp") or b""
        # Pillow's own IPTC reader takes the raw bytes too, since writers disagree on the type.
        tiff_data = getattr(getattr(image, "tag_v2", None), "_tagdata", {})
        return cls(
            icc_profile=info.get("icc_profile"),
            dpi=(dpi[0], dpi[1]) if len(dpi) == 2 else None,
            exif=tags,
            xmp=freshened(xmp.encode() if isinstance(xmp, str) else xmp, orientation) or None,
            iptc=tiff_data.get(Base.IPTCNAA) or iptc,
            comment=info.get("comment") if image.format != "PNG" else None,
            text={key: value for key, value in text.items() if key not in _CARRIED_APART},
            png_colour=_png_colour(info),
            milliseconds=info.get("duration", 0),
            plays=int(gif) if loop is None else loop and loop + gif,
            is_cover=bool(info.get("primary") or (info.get("default_image") and not image.tell())),
            heif_colour=info.get("nclx_profile"),
            exif_layout=Layout.of(image, tags),
            unread=tuple(_unread(image)),
        )

    def scaled(self, across: float, down: float) -> Self:
        return replace(self, dpi=self.dpi and (self.dpi[0] * across, self.dpi[1] * down))

    def lost_in(self, format: str) -> list[str]:
        """The blocks that the format cannot hold, by name."""
        tagged = "AVIF", "HEIF", "JPEG", "PNG", "TIFF", "WEBP"
        blocks: dict[str, tuple[object, tuple[str, ...]]] = {
            "EXIF": (self.exif, tagged),
            "XMP": (self.xmp, tagged),
            "IPTC": (self.iptc, ("JPEG", "PNG", "TIFF")),
            "the comment": (self.comment, ("GIF", "JPEG", "PNG")),
            "PNG text": (self.text, ("PNG",)),
            "its colour space": (self._has_unusual_heif_colour(), ("HEIF",)),
        }
        lost = (name for name, (block, homes) in blocks.items() if block and format not in homes)
        return [*self.unread, *lost]

    def _has_unusual_heif_colour(self) -> bool:
        primaries = (self.heif_colour or {}).get("color_primaries", 1)
        return not self.icc_profile and primaries > 2  # 1 is sRGB's, and 2 says nothing

    def tags(self, format: str) -> Tags:
        """The EXIF tags to write. In a TIFF they hold the other blocks too."""
        tags = self.exif | {Base.Software: SOFTWARE}
        if self.dpi:
            tags[Base.XResolution], tags[Base.YResolution] = self.dpi
            tags[Base.ResolutionUnit] = 2  # inches
        if format == "TIFF":
            blocks = {
                Base.XMLPacket: self.xmp,
                Base.IPTCNAA: self.iptc,
                Base.InterColorProfile: self.icc_profile,
            }
            tags |= {tag: block for tag, block in blocks.items() if block}
            return in_little_endian(tags, self.exif_layout)
        return tags

    def pillow_options(self, format: str) -> dict[str, Any]:
        """Keywords for `Image.save`."""
        options: dict[str, Any] = {
            "icc_profile": self.icc_profile,
            "dpi": self.dpi,
            "xmp": self.xmp,
        }
        if format == "TIFF":  # Pillow would decode an EXIF block again, and spoil its texts
            options["tiffinfo"] = self.tags(format)
        else:
            options |= {
                "exif": encode(self.tags(format), self.exif_layout),
                "comment": self.comment,
            }
        if format == "HEIF":
            options["nclx_profile"] = self.heif_colour
        if format == "PNG":
            options["pnginfo"] = self._png_chunks()
        elif format == "JPEG" and self.iptc:
            options["extra"] = _iptc_segment(self.iptc)
        return {name: value for name, value in options.items() if value is not None}

    def _png_chunks(self) -> PngImagePlugin.PngInfo:
        chunks = PngImagePlugin.PngInfo()
        for name, data in self.png_colour.items():
            chunks.add(name, data)
        for key, value in (self.text | {"Software": SOFTWARE}).items():
            chunks.add_text(key, value)
        if self.comment:
            chunks.add_text("Comment", self.comment.decode(errors="replace"))
        if self.iptc:
            chunks.add_text(
                _IPTC_TEXT_KEY, f"\nIPTC profile\n{len(self.iptc):8}\n{self.iptc.hex()}\n"
            )
        if self.xmp:
            chunks.add_itxt(_XMP_TEXT_KEY, self.xmp)
        return chunks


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


def _pop_png_iptc(text: dict[str, str]) -> bytes | None:
    """A name, a length and hexadecimal digits. Any other form stays as the text that it is."""
    found = re.fullmatch(r"\n.*\n *\d+\n(1c(?:[0-9a-f]{2}|\n)+)", text.get(_IPTC_TEXT_KEY, ""))
    if found:
        del text[_IPTC_TEXT_KEY]
    return bytes.fromhex(found[1]) if found else None


def _png_colour(info: dict[Any, Any]) -> dict[bytes, bytes]:
    chunks = {}
    if "srgb" in info:
        chunks[b"sRGB"] = bytes([info["srgb"]])
    if "gamma" in info:
        chunks[b"gAMA"] = struct.pack(">I", round(info["gamma"] * 1e5))
    if "chromaticity" in info:
        chunks[b"cHRM"] = b"".join(struct.pack(">I", round(x * 1e5)) for x in info["chromaticity"])
    return chunks


def _iptc_segment(iptc: bytes) -> bytes:
    """JPEG's APP13 with the IPTC record alone, since its other resources hold a thumbnail."""
    resource = struct.pack(">4sHHI", b"8BIM", _IPTC_RESOURCE, 0, len(iptc)) + iptc
    body = b"Photoshop 3.0\0" + resource + b"\0" * (len(iptc) % 2)
    return b"\xff\xed" + struct.pack(">H", len(body) + 2) + body
