"""What a picture file holds besides its pixels."""

from dataclasses import dataclass, field, replace
from typing import Self

from bfrffusion.media.exif import Layout, Tags

SOFTWARE = "Restored with bfrffusion"
IPTC_RESOURCE = 0x0404  # among a JPEG's Photoshop resources
# Among a PNG's texts, as ExifTool and ImageMagick keep them.
XMP_TEXT_KEY, IPTC_TEXT_KEY = "XML:com.adobe.xmp", "Raw profile type iptc"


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

    def scaled(self, across: float, down: float) -> Self:
        return replace(self, dpi=self.dpi and (self.dpi[0] * across, self.dpi[1] * down))
