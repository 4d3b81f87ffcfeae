"""The processes that `accelerate launch` starts, or this one alone."""

import atexit
import os
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING

import torch

from bfrffusion.devices import choose_device
from bfrffusion.errors import needs_extra
from bfrffusion.parallel import Track

if TYPE_CHECKING:
    from accelerate import PartialState


def join_processes(patience: timedelta, device: str = "auto") -> PartialState:
    """A process waits for the others as long as the first call's `patience`."""
    with needs_extra("paper"):
        from accelerate import PartialState

    # Unless told that they are on CPUs, processes without a GPU do not look for each other.
    state = PartialState(cpu=choose_device(device).type == "cpu", timeout=patience)
    atexit.register(_leave)
    return state


def _leave() -> None:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


class ProcessGroup:
    """Shares files out between the processes. One that is alone needs no accelerate."""

    def __init__(self, device: str, track: Track | None = None) -> None:
        self.index, self.size, self.device = 0, 1, choose_device(device)
        if os.environ.get("WORLD_SIZE", "1") != "1":
            # The others wait while one works through a long video, or copies a whole data set.
            state = join_processes(timedelta(days=7), device)
            self.index, self.size = state.process_index, state.num_processes
            self.device = self.device if state.device.type == "cpu" else state.device
        self.is_main, self._track = self.index == 0, track

    def batches[Item](self, items: Sequence[Item], size: int) -> list[Sequence[Item]]:
        """This process's. They are cut alike for any number of processes."""
        starts = range(0, len(items), size)[self.index :: self.size]
        return [items[start : start + size] for start in starts]

    def share[Item](
        self, items: Sequence[Item], doing: str, size: int = 1
    ) -> Iterator[Sequence[Item]]:
        """The same, with the main process showing its progress."""
        mine = self.batches(items, size)
        yield from self._track(mine, len(mine), doing) if self._track and self.is_main else mine

    def gather[Item](self, mine: list[Item]) -> list[Item]:
        """Wait for the others, and give every process's items."""
        if self.size == 1:
            return mine
        from accelerate.utils import gather_object

        return gather_object(mine)
