"""Moving TIFF pages between files without decoding them."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from typing import IO, TYPE_CHECKING, Self

from PIL import TiffTags
from PIL.ExifTags import Base
from PIL.TiffImagePlugin import ImageFileDirectory_v2

from bfrffusion.errors import PictureError
from bfrffusion.media.exif import LAYOUT, Tags

if TYPE_CHECKING:
    from tifffile import TiffPage

_STRIPS, _TILES = (Base.StripOffsets, Base.StripByteCounts), (Base.TileOffsets, Base.TileByteCounts)
_POINTERS = {*_STRIPS, *_TILES, Base.SubIFDs, Base.JpegIFOffset, Base.JpegIFByteCount}
_LARGEST_FILE = 2**32 - 2**24  # bytes, with room for a page's tags


@dataclass(frozen=True)
class StoredPage:
    tags: Tags
    segments: list[bytes]
    """Its strips or tiles, still compressed."""

    @classmethod
    def of(cls, page: TiffPage, file: IO[bytes]) -> Self:
        """With the tags that say how its pixels are stored."""
        file.seek(0)
        directory = ImageFileDirectory_v2(file.read(16 if page.parent.is_bigtiff else 8))
        file.seek(page.offset)
        directory.load(file)
        segments = []
        for offset, count in zip(page.dataoffsets, page.databytecounts, strict=True):
            file.seek(offset)
            segments.append(file.read(count))
        return cls({tag: directory[tag] for tag in directory.keys() & LAYOUT - _POINTERS}, segments)


def write_pages(pages: Iterable[StoredPage], file: IO[bytes]) -> None:
    """Pillow's writer mixes up the pages' tags, and tifffile's takes no compressed 1-bit page."""
    file.write(b"II*\0" + bytes(4))
    link = 4  # where the next page's place is to be noted
    for page in pages:
        start = file.tell() + file.write(bytes(file.tell() % 2))  # a directory begins on a word
        sizes = tuple(map(len, page.segments))
        if start + sum(sizes) > _LARGEST_FILE:
            raise PictureError("the result is past TIFF's limit of 4 GB; use a smaller --scale.")
        offsets, counts = _TILES if Base.TileWidth in page.tags else _STRIPS
        directory = ImageFileDirectory_v2(prefix=b"II")
        directory.tagtype.update({offsets: TiffTags.LONG, counts: TiffTags.LONG})
        directory.update(page.tags | {offsets: (0, *accumulate(sizes[:-1])), counts: sizes})
        if offsets == Base.TileOffsets:  # Pillow moves only strips behind their directory
            end = start + len(directory.tobytes(start))
            directory[offsets] = tuple(accumulate(sizes[:-1], initial=end))
        file.seek(link)
        file.write(start.to_bytes(4, "little"))
        file.seek(start)
        file.writelines([directory.tobytes(start), *page.segments])
        link = start + 2 + 12 * len(directory)
