"""The errors that users are meant to read."""

import errno
import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

_MOST_LISTED = 20
INSTALL_ADVICE = " Run: pip install "
"""What follows it names the folder that the package came from."""


class BfrffusionError(Exception):
    """A failure whose message is a sentence for the user, shown without a traceback."""


class PictureError(BfrffusionError):
    """A picture cannot be read or written."""


class DiskFullError(BfrffusionError):
    """Nothing more can be written, so going on is of no use."""


class ModelError(BfrffusionError):
    """A network cannot be loaded, or gave no usable result."""


class UsageError(BfrffusionError, ValueError):
    """The call itself is wrong: an option, a recipe or a combination of them."""


def is_disk_full(error: BaseException) -> bool:
    return getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)


def why_not_restored(error: Exception, file: object) -> str:
    """The rest of a sentence that begins with the file's name, even for an unforeseen error."""
    if isinstance(error, BfrffusionError):
        return str(error).removeprefix(f"{file}: ")
    return f"could not be restored ({str(error) or type(error).__name__})."


def list_some(culprits: Sequence[object], separator: str = ", ", most: int = _MOST_LISTED) -> str:
    """The first few, and how many more there are."""
    rest = f" and {len(culprits) - most} more" if len(culprits) > most else ""
    return separator.join(map(str, culprits[:most])) + rest


def _requirement(extra: str) -> str:
    """With the place that this copy was installed from, since no registry has the package."""
    from importlib.metadata import distribution
    from urllib.request import url2pathname

    source = json.loads(distribution("bfrffusion").read_text("direct_url.json") or "{}")
    url = source.get("url", "file:.")
    if "vcs_info" in source:
        url = url.replace("file:///", "file://localhost/")  # older pips insist on a host
        return f'"bfrffusion[{extra}] @ git+{url}@{source["vcs_info"]["commit_id"]}"'
    if not url.startswith("file:"):
        return f'"bfrffusion[{extra}] @ {url}"'
    editable = "--editable " if source.get("dir_info", {}).get("editable") else ""
    return f'{editable}"{url2pathname(url.removeprefix("file:").removeprefix("//"))}[{extra}]"'


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Explain a failed import of an optional library."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name == "onnxruntime" and sys.version_info >= (3, 15):
            raise BfrffusionError(
                "ONNX files need onnxruntime, which has no build for Python 3.15 yet;"
                " use Python 3.14, or a PyTorch file."
            ) from error
        raise BfrffusionError(
            f"This needs {str(error.name).partition('.')[0]}, which comes with the '{extra}' extra."
            f"{INSTALL_ADVICE}{_requirement(extra)}"
        ) from error
