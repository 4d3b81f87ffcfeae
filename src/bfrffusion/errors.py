"""The errors that users are meant to read."""

from collections.abc import Iterator
from contextlib import contextmanager


class BfrffusionError(Exception):
    """A failure whose message is a sentence for the user, shown without a traceback."""


class PictureError(BfrffusionError):
    """A picture cannot be read or written."""


class ModelError(BfrffusionError):
    """A network cannot be loaded, or gave no usable result."""


class UsageError(BfrffusionError, ValueError):
    """The call itself is wrong: an option, a recipe or a combination of them."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Explain a failed import of an optional library."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise BfrffusionError(
            f"This needs {error.name}, which comes with the '{extra}' extra."
            f' In the project\'s folder, run: pip install ".[{extra}]"'
        ) from error
