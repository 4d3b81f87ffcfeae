"""What a picture file holds besides its pixels."""

import struct
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self

from PIL import Image, PngImagePlugin
from PIL.ExifTags import Base

from bfrffusion.media.exif import SOFTWARE, Tags, encode, read_tags, without_orientation

_IPTC_RESOURCE = 0x0404
_XMP_TEXT_KEY = "XML:com.adobe.xmp"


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

    @classmethod
    def of(cls, image: Image.Image) -> Self:
        """From a loaded image, for pixels that are turned upright."""
        info, text = image.info, getattr(image, "text", {})
        dpi = [float(x) for x in info.get("dpi", ()) if isinstance(x, Real) and float(x) > 1]
        xmp = info.get("xmp") or b""
        # Pillow's own IPTC reader takes the raw bytes too, since writers disagree on the type.
        tiff_data = getattr(getattr(image, "tag_v2", None), "_tagdata", {})
        return cls(
            icc_profile=info.get("icc_profile"),
            dpi=(dpi[0], dpi[1]) if len(dpi) == 2 else None,
            exif=read_tags(image),
            xmp=without_orientation(xmp.encode() if isinstance(xmp, str) else xmp) or None,
            iptc=tiff_data.get(Base.IPTCNAA) or info.get("photoshop", {}).get(_IPTC_RESOURCE),
            comment=info.get("comment") if image.format != "PNG" else None,
            text={
                k: v for k, v in text.items() if k not in (_XMP_TEXT_KEY, "Raw profile type exif")
            },
            png_colour=_png_colour(info),
        )

    def scaled(self, across: float, down: float) -> Self:
        return replace(self, dpi=self.dpi and (self.dpi[0] * across, self.dpi[1] * down))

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
            options |= {"exif": encode(self.tags(format)), "comment": self.comment}
        if format == "PNG":
            options["pnginfo"] = self._png_chunks()
        elif format == "JPEG" and self.iptc:
            options["extra"] = _iptc_segment(self.iptc)
        return {name: value for name, value in options.items() if value is not None}

    def _png_chunks(self) -> PngImagePlugin.PngInfo:
        chunks = PngImagePlugin.PngInfo()
        for name, data in self.png_colour.items():
            chunks.add(name, data)
        for key, value in self.text.items():
            chunks.add_text(key, value)
        if self.xmp:
            chunks.add_itxt(_XMP_TEXT_KEY, self.xmp)
        return chunks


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
