"""Writing TIFF of any depth, a page at a time."""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from PIL.ExifTags import IFD, Base
from PIL.TiffImagePlugin import IFDRational, ImageFileDirectory_v2

from bfrffusion.media.exif import Tags
from bfrffusion.media.metadata_writing import tags_for
from bfrffusion.media.picture import Picture

# tifffile refuses these by number, since it cannot write what they point to, but not by name.
_POINTERS = {IFD.Exif: "ExifTag", IFD.GPSInfo: "GPSTag"}
_RESOLUTION = {Base.XResolution, Base.YResolution, Base.ResolutionUnit}


def write_tiff(pages: Iterable[Picture], path: Path) -> None:
    import tifffile  # slow to import, and most pictures are no TIFF

    left_to_tifffile = tifffile.TIFF.TAG_FILTERED | _RESOLUTION
    with tifffile.TiffWriter(path, byteorder="<") as writer:
        for page in pages:
            tags = tags_for(page.metadata, "TIFF")
            extra = list(_typed({c: v for c, v in tags.items() if c not in left_to_tifffile}))
            for code in _POINTERS.keys() & tags.keys():
                end = writer.filehandle.seek(0, io.SEEK_END)
                start = end + end % 2  # a directory begins on a word
                writer.filehandle.write(
                    bytes(end % 2) + _directory(tags[code], code).tobytes(start)
                )
                extra.append((_POINTERS[code], "I", 1, start, False))
            writer.write(
                page.channels(),
                photometric="rgb" if page.pixels.ndim == 3 else "minisblack",
                planarconfig="contig",
                extrasamples=None if page.alpha is None else ["unassalpha"],
                resolution=page.metadata.dpi,
                metadata=None,
                software=False,
                extratags=extra,
            )


def _directory(tags: Tags, group: int | None = None) -> ImageFileDirectory_v2:
    directory = ImageFileDirectory_v2(prefix=b"II", group=group)
    directory.update(tags)
    return directory


def _typed(tags: Tags) -> Iterator[Any]:
    """In tifffile's form, with the types that Pillow knows the tags to have."""
    directory = _directory(tags)
    for code, value in directory.items():
        parts = value if isinstance(value, tuple) else (value,)
        if isinstance(parts[0], bytes | str):
            yield code, directory.tagtype[code], None, parts[0], False
        else:
            pairs = (p.limit_rational(2**31) if isinstance(p, IFDRational) else [p] for p in parts)
            numbers = [number for pair in pairs for number in pair]
            yield code, directory.tagtype[code], len(parts), numbers, False
