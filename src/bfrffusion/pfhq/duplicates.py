"""Finding near-duplicates among any number of pictures, without comparing every pair."""

import sqlite3

import cv2
import numpy as np

SAME_PICTURE = 0.95
"""The correlation of two sketches above which their pictures count as one."""
_FREQUENCIES = 16
_KEYS, _BITS = 32, 22  # a pair shares a key in 96% of cases at that correlation, and 99.7% at 0.97
_PLANES = np.random.default_rng(0).standard_normal((_KEYS, _BITS, _FREQUENCIES**2), np.float32)
# All aligned faces share their coarsest shapes, so finer ones must weigh as much.
_WEIGHTS = np.hypot(*np.indices((_FREQUENCIES, _FREQUENCIES), np.float32))


def sketch(grey: np.ndarray) -> np.ndarray:
    """A unit vector that resizing, compression, brightness and contrast barely change."""
    side = 2 * _FREQUENCIES
    small = cv2.resize(grey.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA)
    vector = (cv2.dct(small)[:_FREQUENCIES, :_FREQUENCIES] * _WEIGHTS).ravel()
    vector[0] = 1  # or a blank picture would have no direction
    return vector / np.linalg.norm(vector)


class Seen:
    """Sketches in a temporary database, filed under which side of some random planes they lie."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.executescript(
            "CREATE TABLE sketches (vector);"
            "CREATE TABLE keys (key, sketch, PRIMARY KEY (key, sketch)) WITHOUT ROWID;"
        )

    def add_if_new(self, vector: np.ndarray) -> bool:
        sides = (_PLANES @ vector > 0) @ (1 << np.arange(_BITS))
        keys = (sides * _KEYS + np.arange(_KEYS)).tolist()
        near = self._database.execute(
            "SELECT vector FROM sketches WHERE rowid IN"
            f" (SELECT sketch FROM keys WHERE key IN ({','.join('?' * _KEYS)}))",
            keys,
        )
        if any(np.frombuffer(other, np.float32) @ vector > SAME_PICTURE for (other,) in near):
            return False
        row = self._database.execute("INSERT INTO sketches VALUES (?)", [vector.tobytes()])
        self._database.executemany(
            "INSERT INTO keys VALUES (?, ?)", [(k, row.lastrowid) for k in keys]
        )
        return True

    def close(self) -> None:
        self._database.close()
