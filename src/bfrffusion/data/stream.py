"""An endless stream of training samples, of which any one can be made on its own."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from bfrffusion.data.split import Example
from bfrffusion.media.tensors import from_pixels, stacked

_ORDER, _SAMPLE = 0, 1  # independent streams of random numbers


class Batch(NamedTuple):
    """Pictures as `(batch, 3, side, side)` RGB in [0, 1], and a seed for each one's other draws."""

    input: Tensor
    target: Tensor
    seeds: list[int]

    def generators(self, device: torch.device | str = "cpu") -> list[torch.Generator]:
        """One for each sample, so that its draws are the same in any process."""
        return [torch.Generator(device).manual_seed(seed) for seed in self.seeds]


class Samples(NamedTuple):
    """A batch in 8 bits, `(batch, side, side, 3)`: a quarter as much to pass between processes."""

    input: Tensor
    target: Tensor
    seeds: list[int]

    def on(self, device: torch.device | str) -> Batch:
        pictures = (x.to(device, non_blocking=x.is_pinned()) for x in (self.input, self.target))
        inputs, target = map(from_pixels, pictures)
        return Batch(inputs, target, self.seeds)


def normal(shape: Sequence[int], generators: Sequence[torch.Generator]) -> Tensor:
    """Unit noise, `(batch, *shape)`, a row from each generator."""
    return torch.stack([torch.randn(*shape, generator=g, device=g.device) for g in generators])


@lru_cache(maxsize=2)
def _shuffled(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, _ORDER, epoch]).permutation(count)


class Movable[B](Protocol):
    def on(self, device: torch.device | str) -> B: ...


@dataclass(frozen=True)
class Stream[B = Batch](Dataset[Movable[B]], ABC):
    """Sample N depends only on N and the seed, so any process can make it at any time."""

    examples: Sequence[Example]
    seed: int = field(default=0, kw_only=True)

    @abstractmethod
    def read(self, example: Example) -> object:
        """The example's files, decoded. Raises PictureError for one that cannot be trained on."""

    @abstractmethod
    def __getitem__(self, numbers: Sequence[int]) -> Movable[B]:
        """These samples, which become a batch on a device."""

    def draw(self, number: int) -> tuple[Example, np.random.Generator]:
        """A sample's example, and the source of all its random choices."""
        epoch, place = divmod(number, len(self.examples))
        example = self.examples[_shuffled(len(self.examples), self.seed, epoch)[place]]
        return example, np.random.default_rng([self.seed, _SAMPLE, number])


@dataclass(frozen=True)
class PairStream(Stream[Batch]):
    """Each sample is an input picture and a target picture."""

    side: int

    @abstractmethod
    def read(self, example: Example) -> list[np.ndarray]: ...

    @abstractmethod
    def vary(self, pictures: list[np.ndarray], rng: np.random.Generator) -> Sequence[np.ndarray]:
        """From what `read` gave to the input and the target picture, 8-bit RGB at `side`."""

    def __getitem__(self, numbers: Sequence[int]) -> Samples:
        inputs, target, seeds = zip(*map(self._sample, numbers), strict=True)
        return Samples(stacked(inputs), stacked(target), list(seeds))

    def _sample(self, number: int) -> tuple[np.ndarray, np.ndarray, int]:
        example, rng = self.draw(number)
        inputs, target = self.vary(self.read(example), rng)
        return inputs, target, int(rng.integers(2**63))
