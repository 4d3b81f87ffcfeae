"""Opening a picture file, and saying what is wrong with one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType

from PIL import Image, ImageFile, ImageSequence, UnidentifiedImageError
from PIL.ExifTags import Base

from bfrffusion.errors import BfrffusionError, PictureError, needs_extra
from bfrffusion.media.formats import CAMERA_RAW, FORMAT_NAMES

MOST_PIXELS = 300_000_000
TOO_LARGE = f"larger than the limit of {MOST_PIXELS // 10**6} megapixels."
_HEIC_BRANDS = b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx"

# Pillow refuses twice this, from the header. Its own limit is below some phones' 200 megapixels.
if Image.MAX_IMAGE_PIXELS:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MOST_PIXELS // 2)


@cache
def heif_library() -> ModuleType:
    """pillow-heif, with its plugin registered."""
    with needs_extra("heic"):
        import pillow_heif
    pillow_heif.register_heif_opener()
    return pillow_heif


@contextmanager
def opened(path: Path) -> Iterator[ImageFile.ImageFile]:
    """The header, by content and not by name. Faults within the block are explained too."""
    with explaining_faults(path):
        if path.suffix.lower() in CAMERA_RAW:  # many are TIFFs whose first page is only a preview
            raise PictureError("a camera's raw file; export it as TIFF or JPEG first.")
        # Given a name, Pillow maps the file, which scrambles uncompressed TIFFs that lie sideways.
        with path.open("rb") as file:
            start, formats = file.read(40), [name for name in FORMAT_NAMES if name != "HEIF"]
            if start[4:8] == b"ftyp" and any(brand in start for brand in _HEIC_BRANDS):
                heif_library()
                formats = ["HEIF"]
            with Image.open(file, formats=formats) as image:
                if image.width * image.height > MOST_PIXELS:
                    raise PictureError(TOO_LARGE)
                yield image


def frame_numbers(image: ImageFile.ImageFile) -> list[int]:
    """The pages or frames that are pictures in their own right."""
    count = getattr(image, "n_frames", 1)
    if count == 1 or image.format == "MPO":  # a phone's JPEG may carry a depth map or a preview
        return [0]
    if image.format != "TIFF":
        return list(range(count))
    kinds = [page.getexif().get(Base.NewSubfileType, 0) for page in ImageSequence.Iterator(image)]
    image.seek(0)
    return [number for number, kind in enumerate(kinds) if kind % 2 == 0] or [0]  # odd: thumbnail


def stored_size(path: Path) -> tuple[int, int]:
    """Width and height from the header alone, before any turn that the orientation asks for."""
    with opened(path) as image:
        return image.size


@contextmanager
def explaining_faults(name: str | os.PathLike[str]) -> Iterator[None]:
    """Turn whatever a decoder raises into a sentence about the file."""
    try:
        yield
    except Exception as error:
        raise PictureError(f"{name or 'The image'}: {_cause(Path(name), error)}") from error


def _cause(path: Path, error: Exception) -> str:
    if isinstance(error, BfrffusionError):
        return str(error)
    if isinstance(error, FileNotFoundError):
        return "no such file or folder."
    if isinstance(error, OSError) and error.strerror:
        return f"cannot be read ({error.strerror})."
    if isinstance(error, Image.DecompressionBombError):
        return TOO_LARGE
    if isinstance(error, MemoryError):
        return "too large for this machine's memory."
    if isinstance(error, UnidentifiedImageError):
        if path.stat().st_size == 0:
            return "the file is empty."
        return f"not a picture in a known format ({', '.join(FORMAT_NAMES)}), or cut short."
    return f"the picture is cut short or damaged ({' '.join(str(error).split())})."
