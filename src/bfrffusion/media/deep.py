"""Writing HEIF and 16-bit PNG, since Pillow writes no colour of more than 8 bits."""

import io
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image

from bfrffusion.media.compression import Step
from bfrffusion.media.libraries import heif_library
from bfrffusion.media.metadata_writing import pillow_options
from bfrffusion.media.picture import Picture

SWAP_RED_AND_BLUE = [2, 1, 0, 3]
_PNG_HEADER = 33  # bytes: the signature and IHDR


def encode_heif(pictures: Sequence[Picture], step: Step) -> bytes:
    """A deep picture gets 10 bits, as from a phone, unless the input had 12."""
    heif, file = heif_library().HeifFile(), io.BytesIO()
    for picture in pictures:
        pixels = np.atleast_3d(picture.channels())
        mode = ("L", "LA", "RGB", "RGBA")[pixels.shape[2] - 1] + ";16" * (picture.bits > 8)
        page = heif.add_frombytes(mode.replace("L;", "I;"), picture.size, pixels.tobytes())
        page.info.update(pillow_options(picture.metadata, "HEIF"))
        page.info.update(
            bit_depth=12 if picture.bits == 12 else 10, primary=picture.metadata.is_cover
        )
    heif.save(file, **step)
    return file.getvalue()


def encode_deep_png(picture: Picture, step: Step) -> bytes:
    """OpenCV has the depth and Pillow has the metadata, so each makes its part of the file."""
    pixels = picture.channels()
    if pixels.ndim == 3:
        pixels = pixels[..., SWAP_RED_AND_BLUE[: pixels.shape[2]]]
    options = [cv2.IMWRITE_PNG_COMPRESSION, step["compress_level"]]
    encoded, carrier = cv2.imencode(".png", pixels, options)[1].tobytes(), io.BytesIO()
    Image.new("L", (1, 1)).save(carrier, "PNG", **pillow_options(picture.metadata, "PNG"))
    chunks = carrier.getvalue().rpartition(b"IDAT")[0][_PNG_HEADER:-4]
    return encoded[:_PNG_HEADER] + chunks + encoded[_PNG_HEADER:]
