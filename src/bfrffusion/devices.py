"""Which device to run on, and in which precision."""

import ctypes
import logging
import os
import platform
import warnings
from contextlib import AbstractContextManager
from functools import cache

import torch

from bfrffusion.errors import UsageError

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h


@cache
def _cuda_fault(device: str) -> str | None:
    """A card is counted even if the driver is too old, or the build has no kernels for it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        return str(error).strip().partition("\n")[0].rstrip(".")
    return None


_notice = cache(logging.getLogger("bfrffusion").warning)  # each text once


def choose_device(name: str = "auto") -> torch.device:
    """Turn "auto", "cpu", "cuda", "cuda:1" or "mps" into a device that this machine has."""
    present = ["cpu"]
    if torch.backends.mps.is_available():
        present.insert(0, "mps")
    if count := torch.cuda.device_count():
        present = ["cuda", *(f"cuda:{index}" for index in range(count)), *present]
    if name != "auto" and name not in present:
        raise UsageError(
            f"There is no device '{name}' here; choose from auto, {', '.join(present)}."
        )
    device = torch.device(present[0] if name == "auto" else name)
    if device.type != "cuda":
        return device
    own = int(os.environ.get("LOCAL_RANK", "0")) % count  # a launched process tries its own card
    if not (fault := _cuda_fault(f"cuda:{own if device.index is None else device.index}")):
        return device
    cause = f"This PyTorch cannot use the NVIDIA card ({fault})"
    if name != "auto":
        raise UsageError(f"{cause}. Install a build for it, or pass --device cpu.")
    _notice(f"{cause}, so the CPU does the work.")
    return torch.device("cpu")


def fast_dtype(device: torch.device) -> torch.dtype:
    """The narrowest type that the hardware computes natively; emulated halves are slower."""
    if device.type == "cuda":
        major, _ = torch.cuda.get_device_capability(device)
        return torch.bfloat16 if major >= 8 else torch.float16 if major == 7 else torch.float32
    if device.type == "mps":
        return torch.float16
    features = torch.cpu.get_capabilities()
    native = features.get("avx512_bf16") or features.get("amx_bf16")
    return torch.bfloat16 if native else torch.float32


def without_tf32() -> AbstractContextManager[None]:
    """Make float32 convolutions on a GPU real float32; cuDNN rounds them by default."""
    return torch.backends.cudnn.flags(enabled=True, allow_tf32=False)


def tune_process_for_training() -> None:
    """Speed up training. This changes the whole process, so only a command calls it."""
    torch.backends.cudnn.benchmark = True
    torch.set_flush_denormal(True)
    tune_allocator()


def tune_allocator() -> None:
    """Keep freed memory, or each large tensor goes back to the system and is faulted in again.

    This changes the whole process, so only a command calls it.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_ARENA_MAX, 1)  # a thread's own arena would ignore the other two
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
