"""PNG, TIFF and HEIF of more than 8 bits, which Pillow reads as 8-bit and cannot write."""

import io
from pathlib import Path
from typing import IO

import cv2
import numpy as np
from PIL import Image, ImageFile, TiffImagePlugin
from PIL.ExifTags import Base

from bfrffusion.errors import PictureError
from bfrffusion.media.metadata_writing import pillow_options
from bfrffusion.media.opening import heif_library
from bfrffusion.media.picture import Picture

_PNG_HEADER = 33  # bytes: the signature and IHDR
_SWAP_RED_AND_BLUE = [2, 1, 0, 3]


def _has_deep_colour(image: ImageFile.ImageFile) -> bool:
    if image.mode not in ("RGB", "RGBA"):
        return False
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return image.format == "PNG" and image.tell() == 0 and ";16" in str(image.tile[0].args)
    if image.tag_v2[Base.BitsPerSample][0] != 16:
        return False
    if image.tag_v2.get(Base.PlanarConfiguration) == 2 or image.tag_v2.get(Base.ExtraSamples) == (
        1,
    ):
        raise PictureError(
            "a 16-bit TIFF must be interleaved, with alpha not premultiplied; save it that way."
        )
    return True


def read_deep_colour(image: ImageFile.ImageFile, path: Path) -> np.ndarray | None:
    """The page that is about to be loaded, if Pillow would lose some of its bits.

    Like Pillow, OpenCV turns a TIFF upright by itself, but not a PNG.
    """
    page = image.tell()
    if image.format == "HEIF" and image.info.get("bit_depth", 8) > 8:
        return np.array(heif_library().open_heif(path, convert_hdr_to_8bit=False)[page])
    if not _has_deep_colour(image):
        return None
    encoded = np.fromfile(path, np.uint8)
    _, pages = cv2.imdecodemulti(encoded, cv2.IMREAD_UNCHANGED, range=(page, page + 1))
    if not pages:
        raise PictureError("its 16-bit pixels cannot be decoded.")
    return pages[0][..., _SWAP_RED_AND_BLUE[: 4 if image.has_transparency_data else 3]]


def write_deep_heif(picture: Picture, file: IO[bytes], quality: int) -> None:
    """With 10 bits, as phones write it."""
    pixels = np.atleast_3d(picture.channels())
    mode = {1: "I;16", 3: "RGB;16", 4: "RGBA;16"}[pixels.shape[2]]
    heif = heif_library().from_bytes(mode, picture.size, pixels.tobytes())
    heif.info.update(pillow_options(picture.metadata, "HEIF"))
    heif.save(file, quality=quality)


def write_deep_png(picture: Picture, file: IO[bytes], compress_level: int) -> None:
    """OpenCV has the depth and Pillow has the metadata, so each makes its part of the file."""
    pixels = picture.channels()
    if pixels.ndim == 3:
        pixels = pixels[..., _SWAP_RED_AND_BLUE[: pixels.shape[2]]]
    encoded = cv2.imencode(".png", pixels, [cv2.IMWRITE_PNG_COMPRESSION, compress_level])[
        1
    ].tobytes()
    carrier = io.BytesIO()
    Image.new("L", (1, 1)).save(carrier, "PNG", **pillow_options(picture.metadata, "PNG"))
    chunks = carrier.getvalue().rpartition(b"IDAT")[0][_PNG_HEADER:-4]
    file.write(encoded[:_PNG_HEADER] + chunks + encoded[_PNG_HEADER:])
