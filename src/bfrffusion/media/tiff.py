"""Writing TIFF of any depth, a page at a time."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from PIL.ExifTags import Base

from bfrffusion.media.compression import Step, steps_for, within_budget
from bfrffusion.media.metadata import Storage
from bfrffusion.media.metadata_writing import tags_for
from bfrffusion.media.picture import Picture
from bfrffusion.media.tiff_pages import StoredPage, write_pages

_PAGE_OF_MANY = 2


def write_tiff(pages: Iterable[Picture], path: Path) -> None:
    """A page that is unchanged is copied."""
    with path.open("wb") as file:
        write_pages(
            (p.encoded if isinstance(p.encoded, StoredPage) else _stored(p) for p in pages), file
        )


def _stored(picture: Picture) -> StoredPage:
    import tifffile  # slow to import, and most pictures are no TIFF

    storage = picture.metadata.storage.of("TIFF")
    if picture.alpha is not None or picture.bits > 8:  # no JPEG or palette has these
        storage = Storage(compressed=storage.compressed)
    file = io.BytesIO(within_budget([picture], "TIFF", _encode, steps_for("TIFF", storage)))
    with tifffile.TiffFile(file) as bare:
        page = StoredPage.of(bare.pages.first, file)
    tags = page.tags | tags_for(picture.metadata, "TIFF")
    if Base.PageNumber in tags:
        tags[Base.NewSubfileType] = _PAGE_OF_MANY
    return replace(page, tags=tags)


def _encode(pictures: Sequence[Picture], step: Step) -> bytes:
    """The pixels alone. Pillow's JPEG needs no extra, and tifffile has every depth."""
    import tifffile

    (picture,), file = pictures, io.BytesIO()
    if "colours" in step:
        picture.with_palette(step["colours"]).save(file, "TIFF", compression="tiff_adobe_deflate")
    elif "quality" in step:
        image = picture.to_pillow()
        image.convert("YCbCr" if image.mode == "RGB" else "L").save(file, "TIFF", **step)
    else:
        tifffile.imwrite(
            file,
            picture.channels(),
            byteorder="<",
            photometric="rgb" if picture.pixels.ndim == 3 else "minisblack",
            planarconfig="contig",
            extrasamples=None if picture.alpha is None else ["unassalpha"],
            predictor=bool(step),
            **step,
        )
    return file.getvalue()
