"""The processes that `accelerate launch` starts, or this one alone."""

import atexit
from datetime import timedelta

import torch
from accelerate import PartialState

from bfrffusion.devices import choose_device

_PATIENCE = timedelta(hours=24)  # the others wait while the main process writes a whole data set


def join_processes(device: str = "auto") -> PartialState:
    # Unless told that they are on CPUs, processes without a GPU do not look for each other.
    state = PartialState(cpu=choose_device(device).type == "cpu", timeout=_PATIENCE)
    atexit.register(_leave)
    return state


def _leave() -> None:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
