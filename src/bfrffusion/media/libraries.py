"""The decoders that come with extras."""

from functools import cache
from importlib.util import find_spec
from types import ModuleType

from bfrffusion.errors import needs_extra


@cache
def heif_library() -> ModuleType:
    """pillow-heif, with its plugin registered."""
    with needs_extra("heic"):
        import pillow_heif
    pillow_heif.register_heif_opener()
    return pillow_heif


def codecs_library() -> ModuleType:
    with needs_extra("codecs"):
        import imagecodecs
    return imagecodecs


def has_codecs() -> bool:
    return find_spec("imagecodecs") is not None
