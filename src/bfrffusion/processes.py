"""The processes that `accelerate launch` starts, or this one alone."""

import atexit
from datetime import timedelta

import torch
from accelerate import PartialState

from bfrffusion.devices import choose_device


def join_processes(patience: timedelta, device: str = "auto") -> PartialState:
    """A process waits for the others as long as the first call's `patience`."""
    # Unless told that they are on CPUs, processes without a GPU do not look for each other.
    state = PartialState(cpu=choose_device(device).type == "cpu", timeout=patience)
    atexit.register(_leave)
    return state


def _leave() -> None:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
