"""From the `--upscaler` option's file to a function of arrays."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from bfrffusion.media.tensors import to_arrays, to_batch
from bfrffusion.models.background.network import Background
from bfrffusion.models.format import is_own_file
from bfrffusion.models.loading import load_model_of
from bfrffusion.models.outside.upscaler import Upscaler
from bfrffusion.models.registry import REGISTRY


@dataclass(frozen=True)
class BackgroundUpscaler:
    """Our own network, which is loaded when it is first needed."""

    file: Path
    device: torch.device
    dtype: torch.dtype

    @cached_property
    def network(self) -> Background:
        network = load_model_of(Background, self.file).to(self.device, torch.float32)
        return network.to(memory_format=torch.channels_last)

    @torch.inference_mode()
    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        network = self.network
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            return to_arrays(network(to_batch([rgb]).to(self.device)))[0]


def upscaler_from(file: Path, device: torch.device, dtype: torch.dtype) -> Upscaler:
    """Ours, or any that spandrel loads. A wrong file is refused now, not at each picture."""
    if not is_own_file(file):
        outside: Upscaler = REGISTRY["upscaler"].resolve()(file, device, dtype)
        return outside
    upscaler = BackgroundUpscaler(file, device, dtype)
    _ = upscaler.network
    return upscaler


def is_light(upscaler: Upscaler) -> bool:
    """Whether each core can run a tile of its own. Other people's may take gigabytes for one."""
    return isinstance(upscaler, BackgroundUpscaler) and upscaler.device.type == "cpu"
