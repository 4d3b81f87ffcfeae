"""What a video needs to go on after it was stopped.

An encoder's own state cannot be saved. So a video is encoded in segments: the packets of the
finished ones are kept, and so are the frames since then, without loss, to be encoded again.
"""

import errno
import io
import json
import sqlite3
import time
from collections.abc import Iterator, Sequence
from compression import zstd
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import cv2
import numpy as np

from bfrffusion.errors import PictureError, UsageError
from bfrffusion.media.video_colour import changed_region

State = dict[str, Any]
"""What JSON can hold, and arrays. It must not change once it is handed over."""

_SAVE_SECONDS = 4
_CHECKED_AND_FAST: dict[int, int] = {
    zstd.CompressionParameter.checksum_flag: 1,
    zstd.CompressionParameter.compression_level: 1,
}
_TABLES = """
CREATE TABLE checkpoint (key, frames, encoded, width, height, state);
CREATE TABLE pictures (frame INTEGER PRIMARY KEY, change);
CREATE TABLE packets (frame INTEGER, data, pts, dts, duration, is_keyframe);
CREATE INDEX by_frame ON packets (frame);
"""


class Packet(NamedTuple):
    data: bytes
    pts: int
    dts: int
    duration: int
    is_keyframe: bool


class Checkpoint:
    """Only `save` commits, so a kill at any moment leaves what was last saved."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self._saved_at = database, time.monotonic()
        query = "SELECT frames, encoded, width, height, state FROM checkpoint"
        frames, encoded, width, height, state = database.execute(query).fetchone()
        self.frames: int = frames
        """How many have been changed."""
        self.encoded: int = encoded
        """How many of those lie in finished segments."""
        self.size: tuple[int, int] = width, height
        """Of the encoded frames."""
        self.state: State = _unpacked(state)
        """Of whatever changes the frames, after the last of them."""
        database.execute("DELETE FROM packets WHERE frame >= ?", [encoded])

    def add_pictures(self, pairs: Sequence[tuple[np.ndarray, np.ndarray]], state: State) -> None:
        """The next frames, each before and after its change."""
        for number, (before, after) in enumerate(pairs, self.frames):
            change = None if after is before else _difference(before, after)
            self._database.execute("REPLACE INTO pictures VALUES (?, ?)", (number, change))
        self.frames, self.state = self.frames + len(pairs), state
        if time.monotonic() - self._saved_at > _SAVE_SECONDS:
            self.save()

    def picture(self, frame: int, before: np.ndarray) -> np.ndarray:
        query = "SELECT change FROM pictures WHERE frame = ?"
        (change,) = self._database.execute(query, [frame]).fetchone()
        if change is None:
            return before
        file = io.BytesIO(zstd.decompress(change))
        (width, height, top, left), up, down = (np.load(file) for _ in range(3))
        after = _stretched(before, (width, height)).copy()
        if up.size:
            part = after[top : top + len(up), left : left + up.shape[1]]
            part[:] = cv2.subtract(cv2.add(part, up), down)
        return after

    def add_packets(self, frame: int, packets: Sequence[Packet]) -> None:
        """Those that the encoder gave when it took this frame."""
        rows = [(frame, *packet) for packet in packets]
        self._database.executemany("INSERT INTO packets VALUES (?, ?, ?, ?, ?, ?)", rows)

    def packets(self, frame: int) -> list[Packet]:
        rows = self._database.execute("SELECT * FROM packets WHERE frame=? ORDER BY rowid", [frame])
        return [Packet(*row[1:]) for row in rows]

    def end_segment(self, frames: int, size: tuple[int, int]) -> None:
        self.encoded, self.size = frames, size
        self.save()

    def save(self) -> None:
        row = self.frames, self.encoded, *self.size, _packed(self.state)
        self._database.execute(
            "UPDATE checkpoint SET frames = ?, encoded = ?, width = ?, height = ?, state = ?", row
        )
        self._database.execute("DELETE FROM pictures WHERE frame < ?", [self.encoded])
        self._database.commit()
        self._saved_at = time.monotonic()


@contextmanager
def open_checkpoint(path: Path, key: str) -> Iterator[Checkpoint]:
    """An empty one, unless `path` has one with this key. The caller removes the file."""
    try:
        if _key_in(path) != key:
            _create(path, key)
        with closing(sqlite3.connect(path, check_same_thread=False)) as database:
            checkpoint = Checkpoint(database)
            try:
                yield checkpoint
            except KeyboardInterrupt:
                checkpoint.save()
                raise
    except sqlite3.OperationalError as error:
        is_full = error.sqlite_errorcode == sqlite3.SQLITE_FULL
        raise OSError(errno.ENOSPC if is_full else errno.EIO, str(error)) from error
    except (sqlite3.DatabaseError, zstd.ZstdError, BadZipFile) as error:
        path.unlink()
        raise PictureError("its checkpoint was damaged; the same command starts anew.") from error
    except PictureError, UsageError:  # going on would only lead to the same refusal
        path.unlink()
        raise


def _key_in(path: Path) -> str | None:
    if not path.is_file():
        return None
    try:
        with closing(sqlite3.connect(path)) as database:
            return next((key for (key,) in database.execute("SELECT key FROM checkpoint")), None)
    except sqlite3.DatabaseError:
        return None


def _create(path: Path, key: str) -> None:
    path.unlink(missing_ok=True)
    path.touch(0o600)  # it holds the video, which may be private
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(f"BEGIN; {_TABLES}")
        database.execute("INSERT INTO checkpoint VALUES (?, 0, 0, 0, 0, ?)", (key, _packed({})))


def _difference(before: np.ndarray, after: np.ndarray) -> bytes:
    """The size, and the changed region's corner and what it gained and lost."""
    before = _stretched(before, size := (after.shape[1], len(after)))
    rows, columns = region = changed_region(before, after)
    old, new, file = before[region], after[region], io.BytesIO()
    common = np.minimum(old, new)
    for array in np.array([*size, rows.start, columns.start]), new - common, old - common:
        np.save(file, array)
    return zstd.compress(file.getbuffer(), options=_CHECKED_AND_FAST)


def _stretched(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    if pixels.shape[1::-1] == size:
        return pixels
    return cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR_EXACT)


def _packed(state: State) -> bytes:
    """Not a pickle, which would run whatever someone had put into the folder."""
    arrays: list[np.ndarray] = []

    def noted(array: np.ndarray) -> dict[str, str]:
        arrays.append(array)
        return {"array": f"arr_{len(arrays) - 1}"}

    text = json.dumps(state, default=noted)
    np.savez(file := io.BytesIO(), *arrays, json=text)
    return file.getvalue()


def _unpacked(data: bytes) -> State:
    arrays = np.load(io.BytesIO(data))
    return json.loads(
        str(arrays["json"]), object_hook=lambda x: arrays[x["array"]] if "array" in x else x
    )
