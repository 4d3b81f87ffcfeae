"""Reading TIFF in every layout. tifffile has the depths, and Pillow the other colour models."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

import cv2
import numpy as np
from PIL import Image, TiffImagePlugin, UnidentifiedImageError
from PIL.ExifTags import Base
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TIFF, TiffFile, TiffPage

from bfrffusion.media.decoding import from_pillow, require_unsigned, stand_in
from bfrffusion.media.deep import SWAP_RED_AND_BLUE
from bfrffusion.media.frames import Frame, check_size
from bfrffusion.media.libraries import codecs_library, has_codecs
from bfrffusion.media.metadata import IPTC_RESOURCE, Storage
from bfrffusion.media.metadata_writing import tags_for
from bfrffusion.media.picture import Picture, unpremultiplied, widened
from bfrffusion.media.signatures import camera_raw, unreadable
from bfrffusion.media.tiff_pages import StoredPage

_GREY = PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE
_SENSOR = PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW
_LOSSY = {6, 7, 33003, 33005, 34712, 34892, 50001, 50002, 52546}  # kinds of JPEG, and WebP

# A damaged file gets one sentence, without tifffile's own remarks before it.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


@contextmanager
def tiff_frames(path: Path) -> Iterator[list[Frame]]:
    with path.open("rb") as file, TiffFile(file) as tiff:
        pages = [page.aspage() for page in tiff.pages]
        _require_whole(tiff, pages)
        inner = [child.aspage() for child in pages[0].pages or ()]
        if pages[0].is_dng or any(page.photometric in _SENSOR for page in pages + inner):
            raise camera_raw()
        pages = [page for page in pages if not page.is_reduced] or pages[:1]  # no thumbnails
        yield [_frame(page, file, path, len(pages) > 1) for page in pages]


def _require_whole(tiff: TiffFile, pages: list[TiffPage]) -> None:
    """tifffile passes over the pages that a cut has taken."""
    (handle := tiff.filehandle).seek(tiff.pages.next_page_offset or 0)
    link = handle.read(tiff.tiff.offsetsize)
    following = int.from_bytes(link, "little" if tiff.byteorder == "<" else "big")
    if not pages or following + 2 > handle.size or not all(page.dataoffsets for page in pages):
        raise EOFError("a page is missing")


def _frame(page: TiffPage, file: IO[bytes], path: Path, one_of_many: bool) -> Frame:
    is_document = page.bitspersample == page.samplesperpixel == 1
    # Pages are copied into a little-endian file, and old-style JPEG has pointers of its own.
    movable = page.compression != COMPRESSION.OJPEG and (
        page.parent.byteorder == "<" or page.dtype in (np.uint8, bool)
    )
    decode = partial(_decode, page, file, path, movable and (is_document or one_of_many))
    return Frame((page.imagewidth, page.imagelength), decode, is_document)


def _decode(page: TiffPage, file: IO[bytes], path: Path, keep_stored: bool) -> Picture:
    require_unsigned(page.dtype)
    if page.is_tiled:
        check_size(page.tilewidth, page.tilelength)
    picture = _by_tifffile(page, file) if _suits_tifffile(page) else _by_pillow(page, path)
    if page.is_shaped:  # tifffile's note of the array's shape, which would be out of date
        picture.metadata.exif.pop(Base.ImageDescription, None)
        if page.description != page.shaped_description:  # a caption, which Pillow passes over
            picture.metadata.exif[Base.ImageDescription] = page.description.encode()
    indexed = page.photometric == PHOTOMETRIC.PALETTE or page.bitspersample < 8
    storage = Storage(
        "TIFF",
        sum(page.databytecounts) / page.imagewidth / page.imagelength,
        colours=2**page.bitspersample if indexed else 0,
        lossy=page.compression in _LOSSY,
        compressed=page.compression != COMPRESSION.NONE,
    )
    picture = picture.noting({}, storage=storage)
    if not keep_stored:
        return picture
    stored, metadata = StoredPage.of(page, file), picture.metadata
    tags = tags_for(metadata, "TIFF", software=False) | stored.tags
    if xmp := page.tags.valueof(Base.XMLPacket):  # as it was, like the orientation
        tags[Base.XMLPacket] = xmp.encode() if isinstance(xmp, str) else xmp
    return replace(picture, encoded=replace(stored, tags=tags))


def _suits_tifffile(page: TiffPage) -> bool:
    jpeg = page.compression == COMPRESSION.JPEG and page.planarconfig == PLANARCONFIG.CONTIG
    models = *_GREY, PHOTOMETRIC.RGB, *[PHOTOMETRIC.YCBCR] * jpeg
    return (
        page.photometric in models
        and page.compression != COMPRESSION.OJPEG
        and page.compression in TIFF.DECOMPRESSORS
        and (page.bitspersample in (1, 8, 16) or has_codecs())
    )


def _by_tifffile(page: TiffPage, file: IO[bytes]) -> Picture:
    planes = page.asarray(squeeze=False)[:, 0]
    samples = np.moveaxis(planes, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
    colours = 1 if page.photometric in _GREY else 3
    alphas = [colours + place for place, kind in enumerate(page.extrasamples) if kind][:1]
    if not page.extrasamples and page.samplesperpixel == colours + 1:
        alphas = [colours]
    channels = widened(samples[..., [*range(colours), *alphas]], 2**page.bitspersample - 1)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        channels[..., 0] = ~channels[..., 0]
    if EXTRASAMPLE.ASSOCALPHA in page.extrasamples:
        channels = unpremultiplied(channels)

    def block(code: int) -> bytes | None:
        if not (tag := page.tags.get(code)):
            return None
        file.seek(tag.valueoffset)
        return file.read(tag.valuebytecount)

    image = stand_in(
        icc_profile=block(Base.InterColorProfile),
        xmp=block(Base.XMLPacket),
        photoshop={IPTC_RESOURCE: block(Base.IPTCNAA)},
    )
    tags = image.getexif()
    tags.endian, tags.bigtiff = page.parent.byteorder, page.parent.is_bigtiff
    tags.load_from_fp(file, page.offset)
    further = channels.shape[2] < page.samplesperpixel
    return from_pillow(image, channels).noting({"a further channel": further})


def _by_pillow(page: TiffPage, path: Path) -> Picture:
    """Palettes, CMYK, Lab and YCbCr; and without imagecodecs, LZW, JPEG and fax."""
    plain = page.photometric in (*_GREY, PHOTOMETRIC.RGB)
    deep_colour = page.photometric == PHOTOMETRIC.RGB and page.bitspersample == 16
    scattered = page.planarconfig == PLANARCONFIG.SEPARATE and page.samplesperpixel > 1
    if deep_colour and (scattered or EXTRASAMPLE.ASSOCALPHA in page.extrasamples):
        codecs_library()
    if page.compression not in TiffImagePlugin.COMPRESSION_INFO:
        codecs_library()
        raise unreadable(f"a TIFF with {getattr(page.compression, 'name', 'unknown')} compression")
    # Given a name, Pillow maps the file, which scrambles uncompressed TIFFs that lie sideways.
    with path.open("rb") as file:
        try:
            (image := Image.open(file, formats=["TIFF"])).seek(number := page.index)
        except (UnidentifiedImageError, SyntaxError) as error:
            if plain:
                codecs_library()
            model = getattr(page.photometric, "name", "unknown")
            raise unreadable(f"a {page.bitspersample}-bit TIFF in {model} colours") from error
        if not deep_colour:
            return from_pillow(image)
        # Like Pillow, OpenCV turns a TIFF upright by itself.
        encoded, chosen = np.fromfile(path, np.uint8), (number, number + 1)
        (pixels,) = cv2.imdecodemulti(encoded, cv2.IMREAD_UNCHANGED, range=chosen)[1]
        return from_pillow(image, pixels[..., SWAP_RED_AND_BLUE[: len(image.getbands())]])
