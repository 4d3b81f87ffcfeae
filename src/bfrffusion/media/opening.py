"""Opening a picture file, and saying what is wrong with one."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from PIL import Image

from bfrffusion.errors import BfrffusionError, PictureError, needs_extra
from bfrffusion.media.frames import TOO_LARGE, Frame
from bfrffusion.media.jpeg2000 import jpeg2000_frames
from bfrffusion.media.jpegxl import jpegxl_frames
from bfrffusion.media.pillow_reading import pillow_frames
from bfrffusion.media.pnm import pnm_frames
from bfrffusion.media.signatures import format_in

_READERS = {"J2K": jpeg2000_frames, "JP2": jpeg2000_frames, "JXL": jpegxl_frames, "PNM": pnm_frames}


@contextmanager
def opened(path: Path) -> Iterator[tuple[str, list[Frame]]]:
    """The format, by content and not by name, and the pictures. Faults within are explained too."""
    with explaining_faults(path), ExitStack() as stack:
        format = format_in(path)
        if format == "PDF":
            with needs_extra("pdf"):
                from bfrffusion.media.pdf import pdf_frames
            yield format, stack.enter_context(pdf_frames(path))
        elif format == "TIFF":
            from bfrffusion.media.tiff_reading import tiff_frames  # slow to import

            yield format, stack.enter_context(tiff_frames(path))
        elif format in _READERS:
            yield format, _READERS[format](path.read_bytes())
        else:
            yield format, pillow_frames(path.read_bytes(), format)


def is_single_picture(path: Path) -> bool:
    """False for pages, an animation, a PDF and a 1-bit document, which `read_frames` gives."""
    with opened(path) as (format, frames):
        return format != "PDF" and len(frames) == 1 and not frames[0].is_document


def stored_size(path: Path) -> tuple[int, int]:
    """Width and height from the header alone, before any turn that the orientation asks for."""
    with opened(path) as (_, frames):
        return frames[0].size if frames else (0, 0)


@contextmanager
def explaining_faults(name: str | os.PathLike[str]) -> Iterator[None]:
    """Turn whatever a decoder raises into a sentence about the file."""
    try:
        yield
    except Exception as error:
        raise PictureError(f"{name or 'The image'}: {_cause(error)}") from error


def _cause(error: Exception) -> str:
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
    detail = " ".join(str(error).split())
    if isinstance(error, NotImplementedError) or "unsupported" in detail.lower():
        return f"uses a feature that cannot be read ({detail}); export it as TIFF or PNG first."
    return f"the file is cut short or damaged ({detail}); look for another copy."
