"""A page or frame of which only the header has been read."""

from collections.abc import Callable
from dataclasses import dataclass

from PIL import Image

from bfrffusion.errors import PictureError
from bfrffusion.media.picture import Picture

MOST_PIXELS = 300_000_000
TOO_LARGE = f"larger than the limit of {MOST_PIXELS // 10**6} megapixels; shrink or split it."

# Pillow refuses twice this, from the header. Its own limit is below some phones' 200 megapixels.
if Image.MAX_IMAGE_PIXELS:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MOST_PIXELS // 2)


@dataclass(frozen=True)
class Frame:
    """One that is too large cannot be made, and so is never decoded."""

    size: tuple[int, int]
    decode: Callable[[], Picture]
    is_document: bool = False
    """A 1-bit page: text or a drawing, which stays as it is."""

    def __post_init__(self) -> None:
        check_size(*self.size)


def check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise PictureError(TOO_LARGE)
