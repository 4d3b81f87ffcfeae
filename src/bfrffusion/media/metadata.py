"""What a picture file holds besides its pixels."""

import struct
from dataclasses import dataclass, field, replace
from typing import Any, Self

from PIL import Image, PngImagePlugin
from PIL.ExifTags import IFD, Base

_SOFTWARE = "Restored with bfrffusion"
_IPTC_RESOURCE = 0x0404
_XMP_TEXT_KEY = "XML:com.adobe.xmp"
# Tags that describe how the old file stored its pixels, and blocks that are carried separately.
_STORAGE_TAGS = {
    *range(254, 267),
    *range(273, 285),
    *range(290, 298),
    *range(317, 348),
    *range(512, 533),
    Base.XMLPacket,
    Base.IPTCNAA,
    Base.ImageResources,
    Base.InterColorProfile,
    37724,  # Photoshop's layers
}


@dataclass(frozen=True)
class Metadata:
    icc_profile: bytes | None = None
    dpi: tuple[float, float] | None = None
    exif: dict[int, Any] = field(default_factory=dict)
    xmp: bytes | None = None
    iptc: bytes | None = None
    text: dict[str, str] = field(default_factory=dict)
    png_colour: dict[bytes, bytes] = field(default_factory=dict)
    """PNG's own chunks that say what the values mean."""

    @classmethod
    def of(cls, image: Image.Image) -> Self:
        """From a loaded image whose orientation has been applied."""
        info, tags = image.info, image.getexif()
        exif = {tag: value for tag, value in tags.items() if tag not in _STORAGE_TAGS}
        for directory in exif.keys() & {IFD.Exif, IFD.GPSInfo}:
            exif[directory] = dict(tags.get_ifd(directory))
        for stale in (Base.ExifImageWidth, Base.ExifImageHeight, IFD.Interop):
            exif.get(IFD.Exif, {}).pop(stale, None)
        across, down = map(float, info.get("dpi", (0, 0)))
        xmp = info.get("xmp")
        text = getattr(image, "text", {})
        return cls(
            icc_profile=info.get("icc_profile"),
            dpi=(across, down) if across > 1 and down > 1 else None,
            exif=exif,
            xmp=xmp.encode() if isinstance(xmp, str) else xmp,
            iptc=info.get("photoshop", {}).get(_IPTC_RESOURCE),
            text={
                k: v for k, v in text.items() if k not in (_XMP_TEXT_KEY, "Raw profile type exif")
            },
            png_colour=_png_colour(info),
        )

    def scaled(self, across: float, down: float) -> Self:
        return replace(self, dpi=self.dpi and (self.dpi[0] * across, self.dpi[1] * down))

    def tags(self) -> dict[int, Any]:
        """The EXIF tags to write."""
        tags = self.exif | {Base.Software: _SOFTWARE}
        if self.dpi:
            tags[Base.XResolution], tags[Base.YResolution] = self.dpi
            tags[Base.ResolutionUnit] = 2  # inches
        return tags

    def pillow_options(self, format: str) -> dict[str, Any]:
        """Keywords for `Image.save`."""
        exif = Image.Exif()
        exif.update(self.tags())
        if format == "TIFF" and self.xmp:
            exif[Base.XMLPacket] = self.xmp
        options: dict[str, Any] = {"exif": exif.tobytes(), "icc_profile": self.icc_profile}
        options |= {"dpi": self.dpi, "xmp": self.xmp}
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
