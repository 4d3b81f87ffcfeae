"""What a picture file holds besides its pixels."""

from dataclasses import dataclass, field, replace
from typing import Self

from bfrffusion.media.exif import Layout, Tags

SOFTWARE = "Restored with bfrffusion"
IPTC_RESOURCE = 0x0404  # among a JPEG's Photoshop resources
# Among a PNG's texts, as ExifTool and ImageMagick keep them.
XMP_TEXT_KEY, IPTC_TEXT_KEY = "XML:com.adobe.xmp", "Raw profile type iptc"

Cicp = tuple[int, int]
"""The codes of ITU-T H.273 for the primaries and the transfer curve."""
SRGB_CODES = 1, 13


@dataclass(frozen=True)
class Storage:
    """How an input was compressed, for its result to follow."""

    format: str | None = None
    bytes_per_pixel: float = 0
    bits: int = 0
    """Per sample, where the format has a choice besides 8 and 16."""
    colours: int = 0
    """In its palette, if it has one."""
    lossy: bool = False
    compressed: bool = False
    subsampled: bool = False

    def of(self, format: str) -> Storage:
        """As far as it bears on a result in this format."""
        return self if format == self.format else Storage()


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
    cicp: Cicp | None = None
    """What the values mean, where the file says so in codes and it is not sRGB."""
    clip: bytes = field(default=b"", repr=False)
    """A Motion Photo's video, as it follows the still picture."""
    is_document: bool = False
    """Whether this is a 1-bit page, which is not restored."""
    orientation: int = 1
    """The EXIF orientation from which the pixels were turned upright."""
    storage: Storage = Storage()
    exif_layout: Layout = field(default_factory=Layout)
    unread: tuple[str, ...] = ()
    """What the file has besides, by name."""

    def scaled(self, across: float, down: float) -> Self:
        return replace(self, dpi=self.dpi and (self.dpi[0] * across, self.dpi[1] * down))
