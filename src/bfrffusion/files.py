"""Writing files safely: never half of one, and never over the wrong one."""

import hashlib
import os
import stat
import unicodedata
import uuid
from codecs import BOM_UTF8
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from bfrffusion.errors import UsageError

Identity = tuple[int, int] | str
KEPT_NAME = "{stem} (kept{number}){suffix}"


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


@contextmanager
def inheriting(target: Path, source: Path | None) -> Iterator[None]:
    """The block's new file gets the source's modification time, and is never more readable."""
    if not (source and source.is_file()):
        yield
        return
    status = source.stat()
    allowed, group = status.st_mode | stat.S_IRUSR | stat.S_IWUSR, status.st_gid
    for folder in set(source.resolve().parents) - set(target.resolve().parents):
        for entry, rights in (stat.S_IXGRP, stat.S_IRWXG), (stat.S_IXOTH, stat.S_IRWXO):
            if not folder.stat().st_mode & entry:  # a closed folder hides even a readable file
                allowed &= ~rights
    target.touch(allowed & 0o666)
    # FAT and some network drives have no owners or modes, and refuse to set them.
    if target.stat().st_gid != group:
        with suppress(OSError):
            os.chown(target, -1, group)
        if target.stat().st_gid != group:  # another group gets what everybody had
            allowed &= ~stat.S_IRWXG | (allowed & stat.S_IRWXO) << 3
            with suppress(OSError):
                target.chmod(target.stat().st_mode & allowed & 0o666)
    yield
    with suppress(PermissionError):
        os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))


def keep_aside(path: Path, form: str = KEPT_NAME) -> Path:
    """Give a file that is in the way a new name, which is returned."""
    numbers = (f" {number}" if number > 1 else "" for number in count(1))
    names = (form.format(stem=path.stem, number=n, suffix=path.suffix) for n in numbers)
    return path.rename(next(p for p in map(path.with_name, names) if not os.path.lexists(p)))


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
    # Some network drives give every file the inode number 0.
    return (status.st_dev, status.st_ino) if status.st_ino else folded(path.resolve())


def folded(name: Path) -> str:
    """Names that are one file on Windows or macOS fold to the same string."""
    return unicodedata.normalize("NFC", str(name)).casefold()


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
