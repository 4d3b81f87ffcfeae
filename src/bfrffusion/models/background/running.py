"""From the `--upscaler` option's file to a function of arrays."""

from pathlib import Path

import numpy as np
import torch

from bfrffusion.media.tensors import to_arrays, to_batch
from bfrffusion.models.background.network import Background
from bfrffusion.models.format import HEADER_KEY
from bfrffusion.models.loading import load_model_of
from bfrffusion.models.outside.upscaler import Upscaler
from bfrffusion.models.registry import REGISTRY
from bfrffusion.models.weight_files import is_safetensors, read_weights


def upscaler_from(file: Path, device: torch.device, dtype: torch.dtype) -> Upscaler:
    """Ours, or any that spandrel loads."""
    if not (is_safetensors(file) and HEADER_KEY in read_weights(file)[1]):
        outside: Upscaler = REGISTRY["upscaler"].resolve()(file, device, dtype)
        return outside
    network = load_model_of(Background, file).to(device, torch.float32)
    network.to(memory_format=torch.channels_last)

    @torch.inference_mode()
    def upscale(rgb: np.ndarray) -> np.ndarray:
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            return to_arrays(network(to_batch([rgb]).to(device)))[0]

    return upscale
