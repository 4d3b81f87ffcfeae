"""From a file, a Pillow image or an array to a `Picture`."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms, ImageFile, ImageSequence, UnidentifiedImageError
from PIL.ExifTags import Base

from bfrffusion.errors import PictureError
from bfrffusion.media import exif
from bfrffusion.media.deep import has_deep_colour, read_deep_colour
from bfrffusion.media.formats import CAMERA_RAW, FORMAT_NAMES
from bfrffusion.media.metadata import Metadata
from bfrffusion.media.picture import Picture, resize

Source = str | os.PathLike[str] | Image.Image | np.ndarray

# For each EXIF orientation: whether to mirror, and then how many quarter turns to the left.
_UPRIGHT = {
    2: (True, 0),
    3: (False, 2),
    4: (True, 2),
    5: (True, 1),
    6: (False, 3),
    7: (True, 3),
    8: (False, 1),
}


def read_picture(source: Source) -> Picture:
    """Decode and turn upright. Arrays are 8-bit or 16-bit grey, RGB or RGBA."""
    if isinstance(source, np.ndarray):
        return _from_array(source)
    name = getattr(source, "filename", "") if isinstance(source, Image.Image) else source
    path = Path(name)
    with explaining_faults(name):
        picture = _from_pillow(source) if isinstance(source, Image.Image) else _from_file(path)
    return replace(picture, file=path if name else None)


@contextmanager
def explaining_faults(name: str | os.PathLike[str]) -> Iterator[None]:
    """Turn whatever a decoder raises into a sentence about the file."""
    try:
        yield
    except Exception as error:
        raise PictureError(f"{name or 'The image'}: {_cause(Path(name), error)}") from error


def stored_size(path: Path) -> tuple[int, int]:
    """Width and height from the header alone, before any turn that the orientation asks for."""
    with explaining_faults(path), Image.open(path, formats=FORMAT_NAMES) as image:
        return image.size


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
    if isinstance(error, PictureError):
        return str(error)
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
    if path.suffix.lower() in CAMERA_RAW:  # many are TIFFs whose first page is only a preview
        raise PictureError("a camera's raw file; export it as TIFF or JPEG first.")
    # Given a name, Pillow maps the file, which scrambles uncompressed TIFFs that lie sideways.
    with path.open("rb") as file, Image.open(file, formats=FORMAT_NAMES) as image:
        # A phone's JPEG may carry a depth map or a preview as further frames.
        format = "JPEG" if image.format == "MPO" else image.format
        if format != "JPEG" and (pages := _count_pages(image)) > 1:
            raise PictureError(f"holds {pages} pages or frames; save each as a picture of its own.")
        if format == "PNG" and "transparency" in image.info:
            # Pillow widens 2-bit and 4-bit grey to 8 bits, but not the value that is transparent.
            image.info["transparency"] *= {"L;2": 85, "L;4": 17}.get(str(image.tile[0].args), 1)
        deep = (
            read_deep_colour(path, image.has_transparency_data) if has_deep_colour(image) else None
        )
        return replace(_from_pillow(image, deep), format=format)


def _count_pages(image: ImageFile.ImageFile) -> int:
    if image.format != "TIFF" or getattr(image, "n_frames", 1) == 1:
        return getattr(image, "n_frames", 1)
    kinds = [page.getexif().get(Base.NewSubfileType, 0) for page in ImageSequence.Iterator(image)]
    image.seek(0)
    return 1 + sum(kind % 2 == 0 for kind in kinds[1:])  # odd kinds are thumbnails


def _from_pillow(image: Image.Image, channels: np.ndarray | None = None) -> Picture:
    """`channels`, if given, stand in for the image's own pixels."""
    image.load()  # this turns a TIFF upright, and drops its orientation
    metadata = Metadata.of(image)
    if image.mode in ("CMYK", "LAB"):
        metadata = replace(metadata, icc_profile=None)
    if channels is None:
        channels = _channels(image)
    mirror, turns = _UPRIGHT.get(exif.orientation(image), (False, 0))
    upright = np.rot90(channels[:, ::-1] if mirror else channels, turns)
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
    profile = image.info.get("icc_profile") or b""
    if image.mode == "CMYK" and profile[16:20] == b"CMYK":
        inks, screen = io.BytesIO(profile), ImageCms.createProfile("sRGB")
        image = ImageCms.profileToProfile(image, inks, screen, outputMode="RGB") or image
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    return np.asarray(image.convert(f"{mode}A" if image.has_transparency_data else mode))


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
