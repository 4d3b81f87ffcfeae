"""Arguments of the form NAME=SOURCE, whose name heads a row or a column of a table."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from bfrffusion.errors import UsageError

_LONGEST_SLUG = 60


def split_label(text: str) -> tuple[str, str]:
    """From NAME=SOURCE, or from a source alone, whose name is then empty."""
    label, equals, source = text.partition("=")
    if not equals or os.path.exists(text):  # noqa: PTH110 (it bears any name)
        return "", text
    if not (label.strip() and source):
        raise UsageError(f"'{text}' needs a name before the = and a source after it.")
    return label.strip(), os.path.expanduser(source)  # noqa: PTH111 (a Path would drop "./")


def slug(text: str) -> str:
    """A file name that any file system and LaTeX take. A hash stands for what it cannot hold."""
    words = "-".join(re.findall(r"[a-z0-9]+", text.lower()))
    if words and text.isascii() and len(words) <= _LONGEST_SLUG:
        return words
    digest = hashlib.sha256(os.fsencode(text)).hexdigest()[:8]
    return f"{words[-_LONGEST_SLUG:]}-{digest}".strip("-")


def require_distinct(names: Iterable[str], what: str) -> None:
    if twice := [name for name, number in Counter(names).items() if number > 1]:
        raise UsageError(f"Two {what} are called '{twice[0]}'; tell them apart with NAME=.")


def named_folders(texts: Sequence[str]) -> dict[str, Path]:
    """Data sets, each of which is by default called as its folder is."""
    given = [(label, Path(source)) for label, source in map(split_label, texts)]
    named = [(label or folder.resolve().name, folder) for label, folder in given]
    require_distinct((slug(name) for name, _ in named), "data sets")
    return dict(named)


def named_files(texts: Sequence[str], names: Sequence[str], option: str) -> dict[str, Path]:
    """What an option gives for some of the data sets. If there is only one, it needs no name."""
    only = names[0] if len(names) == 1 else ""
    files = {label or only: Path(source) for label, source in map(split_label, texts)}
    if len(files) < len(texts) or not files.keys() <= set(names):
        raise UsageError(f"{option} takes NAME=PATH, at most once for each of: {', '.join(names)}.")
    return files
