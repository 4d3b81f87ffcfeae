"""From a file, a Pillow image or an array to a `Picture`."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageFile
from PIL.ExifTags import Base

from bfrffusion.errors import PictureError
from bfrffusion.media import exif
from bfrffusion.media.deep import read_deep_colour
from bfrffusion.media.formats import ANIMATED
from bfrffusion.media.metadata_reading import read_metadata
from bfrffusion.media.opening import (
    MOST_PIXELS,
    TOO_LARGE,
    explaining_faults,
    frame_numbers,
    opened,
)
from bfrffusion.media.picture import Picture, resize
from bfrffusion.media.profiles import SRGB, to_srgb

Source = str | os.PathLike[str] | Image.Image | np.ndarray


def read_picture(source: Source, keep_encoded: bool = False) -> Picture:
    """Decode and turn upright. Arrays are 8-bit or 16-bit grey, RGB or RGBA.

    With `keep_encoded`, a picture that is saved unchanged is its file again, byte for byte.
    """
    if isinstance(source, np.ndarray):
        return _from_array(source)
    if isinstance(source, Image.Image):
        name = getattr(source, "filename", "")
        with explaining_faults(name):
            return replace(_from_pillow(source), file=Path(name) if name else None)
    with opened(Path(source)) as image:
        first, *more = frame_numbers(image)
        if more:
            raise PictureError(
                f"holds {1 + len(more)} pages or frames, which only `bfrffusion restore` takes."
            )
        encoded = Path(source).read_bytes() if keep_encoded else None
        return replace(_frame(image, first, Path(source)), encoded=encoded)


def read_frames(path: Path) -> Iterator[Picture]:
    """Each page or frame, decoded when it is asked for."""
    with opened(path) as image:
        numbers = frame_numbers(image)
        # An animation's writer holds every frame at once.
        if image.format in ANIMATED and image.width * image.height * len(numbers) > MOST_PIXELS:
            raise PictureError(f"its frames together are {TOO_LARGE}")
        for number in numbers:
            yield _frame(image, number, path)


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


def _frame(image: ImageFile.ImageFile, number: int, path: Path) -> Picture:
    if number != image.tell():
        image.seek(number)
    picture = _from_pillow(image, read_deep_colour(image, path))
    if image.format == "PNG":
        picture.metadata.png_colour.update(_coded_colour(path))
    return replace(picture, file=path, format="JPEG" if image.format == "MPO" else image.format)


def _coded_colour(path: Path) -> dict[bytes, bytes]:
    """The chunk by which a PNG says that it is HDR or Display P3, and which Pillow passes over."""
    with path.open("rb") as file:
        _, found, rest = file.read(2**16).partition(b"IDAT")[0].partition(b"\0\0\0\x04cICP")
    return {b"cICP": rest[:4]} if found else {}


def _from_pillow(image: Image.Image, channels: np.ndarray | None = None) -> Picture:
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
    return replace(_from_array(upright), metadata=metadata)


def _channels(image: Image.Image) -> np.ndarray:
    """Grey or RGB, with alpha if there is any."""
    if image.mode in ("I", "F"):
        raise PictureError("32-bit pixels have no fixed white; save the picture with 8 or 16 bits.")
    if image.mode.startswith("I;16"):
        grey = np.asarray(image).astype(np.uint16)
        if getattr(image, "tag_v2", {}).get(Base.PhotometricInterpretation) == 0:  # 0 is white
            grey = ~grey
        key = image.info.get("transparency")
        return grey if key is None else np.dstack([grey, (grey != key) * np.uint16(65535)])
    if image.mode == "CMYK":
        image = to_srgb(image, image.info.get("icc_profile"))
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    mode += "A" * image.has_transparency_data
    return np.asarray(image if image.mode == mode else image.convert(mode))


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
