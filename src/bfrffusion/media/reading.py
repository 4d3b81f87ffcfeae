"""From a file, a Pillow image or an array to a `Picture`."""

import io
import os
import warnings
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError
from PIL.ExifTags import Base

from bfrffusion.errors import PictureError
from bfrffusion.media.formats import FORMAT_NAMES
from bfrffusion.media.metadata import Metadata
from bfrffusion.media.picture import Picture, resize

Source = str | os.PathLike[str] | Image.Image | np.ndarray

# Scans of 100 megapixels are ordinary here; Pillow's hard limit still holds.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def read_picture(source: Source) -> Picture:
    """Decode and turn upright. Arrays are 8-bit or 16-bit grey, RGB or RGBA."""
    if isinstance(source, np.ndarray):
        return _from_array(source)
    if isinstance(source, Image.Image):
        return _from_pillow(ImageOps.exif_transpose(source))
    path = Path(source)
    try:
        return _from_file(path)
    except PictureError as error:
        raise PictureError(f"{path}: {error}") from None
    except Exception as error:  # decoders raise many kinds on damaged files
        raise PictureError(f"{path}: {_cause(path, error)}") from error


def read_face(path: Path, side: int) -> np.ndarray:
    """An aligned face as `(side, side, 3)` 8-bit RGB."""
    picture = read_picture(path)
    require_square(picture)
    return resize(picture.rgb(), (side, side))


def require_square(picture: Picture) -> None:
    """Refuse as an aligned face what would have to be stretched to become one."""
    width, height = picture.size
    if abs(width - height) > 0.02 * max(width, height):
        name = f"{picture.file}: " if picture.file else ""
        raise PictureError(
            f"{name}an aligned face is square, but this picture is {width} x {height}."
        )


def _cause(path: Path, error: Exception) -> str:
    if isinstance(error, FileNotFoundError):
        return "no such file or folder."
    if isinstance(error, OSError) and error.strerror:
        return f"cannot be read ({error.strerror})."
    if isinstance(error, Image.DecompressionBombError):
        return f"larger than the limit of {2 * (Image.MAX_IMAGE_PIXELS or 0) // 10**6} megapixels."
    if isinstance(error, UnidentifiedImageError):
        if path.stat().st_size == 0:
            return "the file is empty."
        return f"not a picture in a known format ({', '.join(FORMAT_NAMES)}), or cut short."
    return f"the picture is cut short or damaged ({error})."


def _from_file(path: Path) -> Picture:
    with Image.open(path, formats=FORMAT_NAMES) as image:
        # A phone's JPEG may carry a depth map or a preview as further frames.
        format = "JPEG" if image.format == "MPO" else image.format
        if format != "JPEG" and (frames := getattr(image, "n_frames", 1)) > 1:
            raise PictureError(
                f"holds {frames} pages or frames; save each as a picture of its own."
            )
        deep_colour = image.mode in ("RGB", "RGBA") and ";16" in str(image.tile) and format != "BMP"
        if format == "PNG" and "transparency" in image.info:
            # Pillow widens 2-bit and 4-bit grey to 8 bits, but not the value that is transparent.
            image.info["transparency"] *= {"L;2": 85, "L;4": 17}.get(str(image.tile[0].args), 1)
        orientation = image.getexif().get(Base.Orientation, 1)
        ImageOps.exif_transpose(image, in_place=True)
        picture = _from_pillow(image)
    if deep_colour:
        # OpenCV turns a TIFF upright by itself.
        deep = _read_16_bit_colour(path, 1 if format == "TIFF" else orientation)
        picture = replace(deep, metadata=picture.metadata)
    return replace(picture, file=path, format=format)


def _read_16_bit_colour(path: Path, orientation: int) -> Picture:
    """Pillow would read these as 8-bit."""
    bgr = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if bgr is None:
        raise PictureError("its 16-bit pixels cannot be decoded.")
    channels = []
    for index in (2, 1, 0, 3)[: bgr.shape[2]]:
        channel = Image.fromarray(bgr[..., index])
        channel.getexif()[Base.Orientation] = orientation
        ImageOps.exif_transpose(channel, in_place=True)
        channels.append(np.asarray(channel))
    return _from_array(np.dstack(channels))


def _from_pillow(image: Image.Image) -> Picture:
    metadata = Metadata.of(image)
    if image.mode in ("I", "F"):
        raise PictureError("32-bit pixels have no fixed white; save the picture with 8 or 16 bits.")
    if image.mode.startswith("I;16"):
        grey = np.asarray(image).astype(np.uint16)
        key = image.info.get("transparency")
        return Picture(grey, None if key is None else (grey != key) * np.uint16(65535), metadata)
    if image.mode in ("CMYK", "LAB"):
        if image.mode == "CMYK" and metadata.icc_profile:
            inks, screen = io.BytesIO(metadata.icc_profile), ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, inks, screen, outputMode="RGB") or image
        metadata = replace(metadata, icc_profile=None)
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    channels = np.asarray(image.convert(f"{mode}A" if image.has_transparency_data else mode))
    return replace(_from_array(channels), metadata=metadata)


def _from_array(array: np.ndarray) -> Picture:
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
