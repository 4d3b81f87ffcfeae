"""Which device to run on, and in which precision."""

import ctypes
import platform
from contextlib import AbstractContextManager

import torch

from bfrffusion.errors import UsageError

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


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
    return torch.device(present[0] if name == "auto" else name)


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
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
