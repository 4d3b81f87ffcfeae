"""From what a decoder gives to an upright `Picture`."""

from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image
from PIL.ExifTags import Base

from bfrffusion.errors import PictureError
from bfrffusion.media import exif
from bfrffusion.media.metadata_reading import read_metadata
from bfrffusion.media.picture import Picture, widened
from bfrffusion.media.profiles import SRGB, to_srgb


def stand_in(**info: Any) -> Image.Image:
    """A Pillow image that holds only metadata, for pixels that another library decodes."""
    image = Image.new("L", (1, 1))
    image.info.update({key: value for key, value in info.items() if value})
    return image


def require_unsigned(dtype: np.typing.DTypeLike | None) -> None:
    if dtype not in (bool, np.uint8, np.uint16):
        raise PictureError(
            "signed, floating-point and 32-bit pixels have no fixed white;"
            " save the picture with 8 or 16 bits."
        )


def from_pillow(image: Image.Image, channels: np.ndarray | None = None) -> Picture:
    """`channels`, if given, stand in for the image's own pixels."""
    stored_orientation = image.info.get("original_orientation") or exif.orientation(image)
    image.load()  # this turns a TIFF upright, and drops its orientation
    metadata = read_metadata(image, stored_orientation)
    if image.mode in ("CMYK", "LAB"):
        metadata = replace(metadata, icc_profile=SRGB.tobytes())
    if channels is None:
        channels = _channels(image)
    mirror, turns = exif.UPRIGHT.get(exif.orientation(image), (False, 0))
    upright = np.rot90(channels[:, ::-1] if mirror else channels, turns)
    if exif.UPRIGHT.get(stored_orientation, (False, 0))[1] % 2 and metadata.dpi:
        metadata = replace(metadata, dpi=metadata.dpi[::-1])
    return replace(from_array(upright), metadata=metadata)


def _channels(image: Image.Image) -> np.ndarray:
    """Grey or RGB, with alpha if there is any."""
    if image.mode in ("I", "F"):
        require_unsigned(np.float32)
    if image.mode.startswith("I;16"):
        tags = getattr(image, "tag_v2", {})
        grey = widened(np.asarray(image), 2 ** tags.get(Base.BitsPerSample, (16,))[0] - 1)
        if tags.get(Base.PhotometricInterpretation) == 0:  # 0 is white
            grey = ~grey
        key = image.info.get("transparency")
        return grey if key is None else np.dstack([grey, (grey != key) * np.uint16(65535)])
    if image.mode == "CMYK":
        image = to_srgb(image, image.info.get("icc_profile"))
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    mode += "A" * image.has_transparency_data
    return np.asarray(image if image.mode == mode else image.convert(mode))


def from_array(array: np.ndarray) -> Picture:
    channels = np.atleast_3d(array)
    shaped = array.ndim in (2, 3) and array.size > 0 and channels.shape[2] <= 4
    if not shaped or array.dtype not in (np.uint8, np.uint16):
        raise PictureError(
            "A picture array is (height, width) or (height, width, 1 to 4 channels) of uint8 or"
            f" uint16, but this is {array.shape} of {array.dtype}."
        )
    count = channels.shape[2]
    pixels = np.ascontiguousarray(channels[..., :3] if count >= 3 else channels[..., 0])
    return Picture(pixels, np.ascontiguousarray(channels[..., -1]) if count % 2 == 0 else None)
