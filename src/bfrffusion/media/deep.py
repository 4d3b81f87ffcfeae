"""16-bit PNG and TIFF, whose colour Pillow can only read as 8-bit and cannot write."""

import io
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageFile, TiffImagePlugin
from PIL.ExifTags import Base

from bfrffusion.errors import PictureError
from bfrffusion.media import exif
from bfrffusion.media.picture import Picture

_PNG_HEADER = 33  # bytes: the signature and IHDR
_SWAP_RED_AND_BLUE = [2, 1, 0, 3]


def has_deep_colour(image: ImageFile.ImageFile) -> bool:
    """Ask before the image is loaded."""
    if image.mode not in ("RGB", "RGBA"):
        return False
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return image.format == "PNG" and ";16" in str(image.tile[0].args)
    if image.tag_v2[Base.BitsPerSample][0] != 16:
        return False
    if image.tag_v2.get(Base.PlanarConfiguration) == 2 or image.tag_v2.get(Base.ExtraSamples) == (
        1,
    ):
        raise PictureError(
            "a 16-bit TIFF must be interleaved, with alpha not premultiplied; save it that way."
        )
    return True


def read_deep_colour(path: Path, with_alpha: bool) -> np.ndarray:
    """RGB or RGBA. Like Pillow, OpenCV turns a TIFF upright by itself, but not a PNG."""
    bgr = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if bgr is None:
        raise PictureError("its 16-bit pixels cannot be decoded.")
    return bgr[..., _SWAP_RED_AND_BLUE[: 4 if with_alpha else 3]]


def write_deep_png(picture: Picture, path: Path) -> None:
    """OpenCV has the depth and Pillow has the metadata, so each makes its part of the file."""
    pixels = picture.channels()
    if pixels.ndim == 3:
        pixels = pixels[..., _SWAP_RED_AND_BLUE[: pixels.shape[2]]]
    encoded = cv2.imencode(".png", pixels)[1].tobytes()
    carrier = io.BytesIO()
    Image.new("L", (1, 1)).save(carrier, "PNG", **picture.metadata.pillow_options("PNG"))
    chunks = carrier.getvalue().rpartition(b"IDAT")[0][_PNG_HEADER:-4]
    path.write_bytes(encoded[:_PNG_HEADER] + chunks + encoded[_PNG_HEADER:])


def write_deep_tiff(picture: Picture, path: Path) -> None:
    """An uncompressed TIFF is an EXIF block followed by the pixels."""
    pixels = np.atleast_3d(picture.channels())
    height, width, channels = pixels.shape
    tags = picture.metadata.tags("TIFF") | {
        Base.ImageWidth: width,
        Base.ImageLength: height,
        Base.BitsPerSample: (16,) * channels,
        Base.Compression: 1,
        Base.PhotometricInterpretation: 1 if channels == 1 else 2,
        Base.SamplesPerPixel: channels,
        Base.RowsPerStrip: height,
        Base.StripOffsets: 0,  # Pillow adds the length of the block
        Base.StripByteCounts: pixels.nbytes,
    }
    if picture.alpha is not None:
        tags[Base.ExtraSamples] = 2
    with path.open("wb") as file:
        file.write(exif.encode(tags).removeprefix(b"Exif\0\0"))
        pixels.astype(">u2").tofile(file)
