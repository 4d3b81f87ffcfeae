"""Writing files safely: never half of one, and never over the wrong one."""

import hashlib
import uuid
from codecs import BOM_UTF8
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bfrffusion.errors import UsageError

Identity = tuple[int, int]


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Give a hidden name to write to, which becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_partial_files(folder: Path) -> None:
    """What `atomic` left in a folder when its process was killed."""
    for partial in folder.glob(f".{'[0-9a-f]' * 32}.partial"):
        partial.unlink()


def identity(path: Path) -> Identity | None:
    """Equal for all names of one file, through links and letter case; None if there is no file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def identities(paths: Iterable[Path]) -> set[Identity]:
    return {key for key in map(identity, paths) if key}


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def starts_with(path: Path, *beginnings: str) -> bool:
    """Whether there is a file that begins so, white space and quotes aside: one of our own."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = b"".join(file.read(256).removeprefix(BOM_UTF8).replace(b'"', b"").split())
    return any(
        start.startswith(b"".join(text.replace('"', "").encode().split())) for text in beginnings
    )


def check_output(path: Path, overwrite: bool, inputs: Container[Identity]) -> None:
    """The one rule for every output: never an input, and an existing file only on request."""
    if (key := identity(path)) is None:
        return
    if key in inputs:
        raise UsageError(f"{path} is an input, which is never overwritten.")
    if not overwrite:
        raise UsageError(f"{path} already exists; pass --overwrite to replace it.")
