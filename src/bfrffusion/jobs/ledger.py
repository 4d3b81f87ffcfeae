"""What was written into an output folder, from what, and with which settings."""

import json
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from bfrffusion.errors import BfrffusionError, DiskFullError
from bfrffusion.files import sha256_of

FORMAT_VERSION = 1
LEDGER_FOLDER = ".bfrffusion"
RESULTS_LEDGER, DATA_LEDGER = "ledger.sqlite", "data.sqlite"
"""They are kept apart, since `restore` passes over its own results but not over a data set."""
_TABLE = "files (name BLOB, digest, input, settings, faces, PRIMARY KEY (name, digest))"


class Origin(NamedTuple):
    """Hashes of all that decides a result."""

    input: str
    settings: str


class Entry(NamedTuple):
    origin: Origin
    faces: Sequence[dict[str, Any]] = ()
    """As the report has them."""


class Ledger:
    """Files are known by their contents, so one that was changed since is nobody's result.

    Threads and processes may share a ledger, since each call has a connection of its own.
    """

    def __init__(self, folder: Path, name: str = RESULTS_LEDGER) -> None:
        self.folder, self._file = folder, folder / LEDGER_FOLDER / name

    @contextmanager
    def claimed(self, on_waiting: Callable[[], None]) -> Iterator[None]:
        """Make other commands wait for this folder."""
        from filelock import FileLock, Timeout  # slow to import, and --help imports this module

        self._file.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self._file.with_name("lock"))
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            on_waiting()
            held = lock.acquire()
        with held:
            with self._database():
                pass  # one that cannot be used is refused before any work
            yield

    def find(self, name: Path) -> Entry | None:
        """How the file of this name came about, if there is one and it is an earlier result."""
        if not ((self.folder / name).is_file() and self._file.is_file()):
            return None
        key = _key(name), sha256_of(self.folder / name)
        query = "SELECT input, settings, faces FROM files WHERE name = ? AND digest = ?"
        with self._database() as database:
            row = database.execute(query, key).fetchone()
        return row and Entry(Origin(*row[:2]), json.loads(row[2]))

    def record(self, name: Path, content: Path, entry: Entry) -> None:
        """Before `content` is renamed to `name`: then no kill leaves a result unknown."""
        row = _key(name), sha256_of(content), *entry.origin, json.dumps(entry.faces)
        with self._database() as database:
            database.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?)", row)

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        self._file.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self._file, timeout=60)) as database, database:
                (version,) = database.execute("PRAGMA user_version").fetchone()
                if version > FORMAT_VERSION:
                    raise BfrffusionError(f"{self.folder} was written by a newer bfrffusion.")
                if not version:
                    database.execute(f"CREATE TABLE IF NOT EXISTS {_TABLE}")
                    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
                yield database
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                raise DiskFullError(f"{self.folder}: the disk is full.") from error
            raise BfrffusionError(
                f"{self._file} cannot be used ({error}). If it is damaged, delete it;"
                " earlier results then need --overwrite."
            ) from error


def _key(name: Path) -> bytes:
    return os.fsencode(name.as_posix())
