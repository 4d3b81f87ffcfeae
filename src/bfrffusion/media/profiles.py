"""Converting colours to sRGB, for when a picture's ICC profile cannot go with it."""

import io

import numpy as np
from PIL import Image, ImageCms

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
_SPACES = {"L": b"GRAY", "RGB": b"RGB ", "CMYK": b"CMYK"}


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """From grey, RGB or CMYK. A profile for another of these is ignored, as viewers do."""
    if not profile or profile[16:20] != _SPACES[image.mode]:
        return image.convert("RGB")
    return ImageCms.profileToProfile(image, io.BytesIO(profile), SRGB, outputMode="RGB") or image


def grey_to_srgb(grey: np.ndarray, profile: bytes) -> np.ndarray:
    """Grey of either depth on sRGB's tone curve."""
    ramp = Image.fromarray(np.arange(256, dtype=np.uint8)[None])
    curve, white = np.asarray(to_srgb(ramp, profile))[0, :, 1], np.iinfo(grey.dtype).max
    table = np.interp(np.linspace(0, 255, white + 1), np.arange(256), curve) * (white / 255)
    return table.round().astype(grey.dtype)[grey]
