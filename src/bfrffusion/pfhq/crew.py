"""Sharing a stage's work between processes."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import TypeVar

from accelerate.utils import gather_object

from bfrffusion.devices import choose_device
from bfrffusion.parallel import Track
from bfrffusion.processes import join_processes

Item = TypeVar("Item")


class Crew:
    def __init__(self, device: str, track: Track) -> None:
        # The others wait while the main process selects and copies a whole data set.
        state = join_processes(timedelta(hours=24), device)
        self.index, self.size = state.process_index, state.num_processes
        self.is_main, self._track = self.index == 0, track
        self.device = state.device if self.size > 1 else choose_device(device)

    def share(self, items: Sequence[Item], doing: str, size: int = 1) -> Iterator[Sequence[Item]]:
        """This process's batches. They are cut alike for any number of processes."""
        starts = range(0, len(items), size)[self.index :: self.size]
        batches = (items[start : start + size] for start in starts)
        yield from self._track(batches, len(starts), doing) if self.is_main else batches

    def gather(self, mine: list[Item]) -> list[Item]:
        """Wait for the others, and give every process's items."""
        return gather_object(mine)
