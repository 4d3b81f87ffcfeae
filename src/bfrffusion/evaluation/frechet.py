"""FID's statistics of a set of pictures, and the distance between two of them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from bfrffusion.errors import ModelError, UsageError
from bfrffusion.files import atomic
from bfrffusion.models.pickles import read_pickled

FEATURES = 2048
_ROWS_AT_ONCE = 64


@dataclass(frozen=True)
class Statistics:
    mean: np.ndarray
    covariance: np.ndarray
    count: int | None = None
    network: str | None = None
    """The SHA-256 of the weights that gave the features. Other tools' files lack both of these."""

    @cached_property
    def _root(self) -> np.ndarray:
        values, vectors = np.linalg.eigh(self.covariance)
        return vectors * np.sqrt(values.clip(0))

    def distance_to(self, other: Statistics) -> float:
        """In a symmetric form, which stays real for the singular covariances of small sets."""
        shared = np.linalg.eigvalsh(self._root.T @ other.covariance @ self._root)
        spread = self.covariance.trace() + other.covariance.trace()
        offset = np.square(self.mean - other.mean).sum()
        return max(0, float(offset + spread - 2 * np.sqrt(shared.clip(0)).sum()))

    def save(self, path: Path) -> None:
        """With pytorch-fid's names."""
        notes = {"count": np.array(self.count), "network": np.array(self.network)}
        with atomic(path) as partial, partial.open("wb") as file:
            np.savez(file, mu=self.mean, sigma=self.covariance, allow_pickle=False, **notes)


def load_statistics(path: Path) -> Statistics:
    """Ours or pytorch-fid's (.npz), or the paper's inception_FFHQ_512.pth."""
    try:
        stored = dict(np.load(path)) if path.suffix.lower() == ".npz" else read_pickled(path)
        keys = ("mu", "sigma") if "mu" in stored else ("mean", "cov")
        mean, covariance = (np.asarray(stored[key], float) for key in keys)
        if (mean.shape, covariance.shape) != ((FEATURES,), (FEATURES, FEATURES)):
            raise ValueError(mean.shape)
    except (KeyError, TypeError, ValueError, EOFError, BadZipFile, ModelError) as error:
        raise UsageError(f"{path} holds no FID statistics of {FEATURES} features.") from error
    count, network = (stored[key].item() if key in stored else None for key in ("count", "network"))
    return Statistics(mean, covariance, count, network)


class Moments:
    """Sums over features, in place of the features themselves, so that memory stays flat."""

    def __init__(self) -> None:
        self.count, self.waiting = 0, list[np.ndarray]()
        self.sum, self.products = np.zeros(FEATURES), np.zeros((FEATURES, FEATURES))

    def add(self, features: np.ndarray) -> None:
        self.waiting.append(features)
        if len(self.waiting) == _ROWS_AT_ONCE:
            self._absorb()

    def _absorb(self) -> None:
        rows, self.waiting = np.array(self.waiting, float).reshape(-1, FEATURES), []
        self.count += len(rows)
        self.sum += rows.sum(0)
        self.products += rows.T @ rows

    def statistics(self, network: str) -> Statistics:
        self._absorb()
        mean = self.sum / self.count
        covariance = (self.products - self.count * np.outer(mean, mean)) / (self.count - 1)
        return Statistics(mean, covariance, self.count, network)
