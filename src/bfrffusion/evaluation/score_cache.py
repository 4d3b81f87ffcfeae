"""Scores and features that were computed before, so that a stopped comparison goes on."""

import hashlib
import io
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from bfrffusion.errors import BfrffusionError
from bfrffusion.evaluation.metrics import Metric

Recall = Callable[[Metric, Sequence[np.ndarray], Callable[[], Any]], Any]
"""Gives a metric's value for these pictures, and calls the function if it has to."""

_VERSION = 1  # of the metrics' definitions


def compute(metric: Metric, pictures: Sequence[np.ndarray], function: Callable[[], Any]) -> Any:
    """The `Recall` that remembers nothing."""
    return function()


@contextmanager
def score_cache(file: Path) -> Iterator[Recall]:
    """Values are found by the pixels and the network's weights, so none is ever out of date."""

    def recall(metric: Metric, pictures: Sequence[np.ndarray], function: Callable[[], Any]) -> Any:
        network, shapes = metric.network and metric.network.sha256, [p.shape for p in pictures]
        digest = hashlib.sha256(repr((_VERSION, metric.name, network, shapes)).encode())
        for picture in pictures:
            digest.update(picture.tobytes())
        key = digest.digest()
        if row := database.execute("SELECT value FROM scores WHERE key = ?", [key]).fetchone():
            return np.load(io.BytesIO(row[0]))
        np.save(stored := io.BytesIO(), value := function())
        database.execute("INSERT OR REPLACE INTO scores VALUES (?, ?)", (key, stored.getvalue()))
        return value

    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(file, timeout=60, autocommit=True)) as database:
            database.execute("PRAGMA synchronous = OFF")  # all of it can be computed again
            database.execute("CREATE TABLE IF NOT EXISTS scores (key PRIMARY KEY, value)")
            yield recall
    except sqlite3.Error as error:
        raise BfrffusionError(
            f"{file} cannot be used ({error}). It only saves time, and may be deleted."
        ) from error
