"""What a picture file holds besides its pixels."""

import re
import struct
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self

from PIL import Image, PngImagePlugin
from PIL.ExifTags import Base

from bfrffusion.media.exif import Tags, encode, read_tags
from bfrffusion.media.xmp import freshened

SOFTWARE = "Restored with bfrffusion"
_IPTC_RESOURCE = 0x0404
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
        dpi = [float(x) for x in info.get("dpi", ()) if isinstance(x, Real) and float(x) > 1]
        xmp = info.get("xmp") or b""
        # Pillow's own IPTC reader takes the raw bytes too, since writers disagree on the type.
        tiff_data = getattr(getattr(image, "tag_v2", None), "_tagdata", {})
        return cls(
            icc_profile=info.get("icc_profile"),
            dpi=(dpi[0], dpi[1]) if len(dpi) == 2 else None,
            exif=read_tags(image),
            xmp=freshened(xmp.encode() if isinstance(xmp, str) else xmp, orientation) or None,
            iptc=tiff_data.get(Base.IPTCNAA) or iptc,
            comment=info.get("comment") if image.format != "PNG" else None,
            text={key: value for key, value in text.items() if key not in _CARRIED_APART},
            png_colour=_png_colour(info),
            milliseconds=info.get("duration", 0),
            plays=int(image.format == "GIF")
            if loop is None
            else loop and loop + (image.format == "GIF"),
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
        }
        return [name for name, (block, homes) in blocks.items() if block and format not in homes]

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
