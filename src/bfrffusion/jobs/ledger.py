"""What was written into an output folder, from what, and with which settings."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from bfrffusion.errors import BfrffusionError, DiskFullError
from bfrffusion.files import sha256_of

FORMAT_VERSION = 2
LEDGER_FOLDER = ".bfrffusion"
RESULTS_LEDGER, DATA_LEDGER = "ledger.sqlite", "data.sqlite"
"""They are kept apart, since `restore` passes over its own results but not over a data set."""
_FIRST_TABLE = "files (name BLOB, digest, input, settings, faces, PRIMARY KEY (name, digest))"


class Origin(NamedTuple):
    """Hashes of all that decides a result."""

    input: str
    settings: str


class Entry(NamedTuple):
    origin: Origin
    faces: Sequence[dict[str, Any]] = ()
    """As the report has them."""
    bundled: str = ""
    """A hash of the package's own networks that made the result."""


class Ledger:
    """Files are known by their contents, so one that was changed since is nobody's result.

    Threads and processes may share a ledger, since each call has a connection of its own.
    """

    def __init__(self, folder: Path, name: str = RESULTS_LEDGER) -> None:
        self.folder, self.name, self._file = folder, name, folder / LEDGER_FOLDER / name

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
        query = "SELECT * FROM files WHERE name = ? AND digest = ?"
        with self._database(migrate=False) as database:
            row = database.execute(query, key).fetchone()
        return row and Entry(Origin(*row[2:4]), json.loads(row[4]), *row[5:])

    def checkpoint_of(self, name: Path) -> Path:
        """Where the unfinished work on a result may be kept."""
        return self._file.with_name(f"{hashlib.sha256(_key(name)).hexdigest()[:32]}.checkpoint")

    def names_and_inputs(self) -> list[tuple[Path, str]]:
        """Every name that was ever written, with the hash of its input."""
        if not self._file.is_file():
            return []
        with self._database(migrate=False) as database:
            rows = database.execute("SELECT DISTINCT name, input FROM files").fetchall()
        return [(Path(os.fsdecode(name)), source) for name, source in rows]

    def rename_settings(self, old: str, new: str) -> None:
        """The same settings have had another hash."""
        if old != new and self._file.is_file():
            with self._database() as database:
                database.execute("UPDATE files SET settings = ? WHERE settings = ?", (new, old))

    def record(self, name: Path, content: Path, entry: Entry) -> None:
        """Before `content` is renamed to `name`: then no kill leaves a result unknown."""
        row = _key(name), sha256_of(content), *entry.origin, json.dumps(entry.faces), entry.bundled
        with self._database() as database:
            database.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?)", row)

    @contextmanager
    def _database(self, migrate: bool = True) -> Iterator[sqlite3.Connection]:
        """Reading leaves an old format alone, since the folder may be an input, or read-only."""
        self._file.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self._file, timeout=60)) as database, database:
                (version,) = database.execute("PRAGMA user_version").fetchone()
                if version > FORMAT_VERSION:
                    raise BfrffusionError(f"{self.folder} was written by a newer bfrffusion.")
                if not version or (migrate and version < FORMAT_VERSION):
                    _migrate(database)
                yield database
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                raise DiskFullError(f"{self.folder}: the disk is full.") from error
            raise BfrffusionError(
                f"{self._file} cannot be used ({error}). If it is damaged, rename it. Every"
                " result stays. To add to them, use a new output folder, or run the command"
                " again: it names the files that are there already, and writes the rest."
            ) from error


def _migrate(database: sqlite3.Connection) -> None:
    """From nothing or from format 1, in one transaction, which other processes wait for."""
    database.execute("BEGIN IMMEDIATE")
    if database.execute("PRAGMA user_version").fetchone()[0] < FORMAT_VERSION:
        database.execute(f"CREATE TABLE IF NOT EXISTS {_FIRST_TABLE}")
        database.execute("ALTER TABLE files ADD COLUMN bundled DEFAULT ''")
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    database.commit()


def _key(name: Path) -> bytes:
    return os.fsencode(name.as_posix())
