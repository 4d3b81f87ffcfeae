"""Any upscaler that spandrel loads."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file

from bfrffusion.errors import ModelError, needs_extra
from bfrffusion.media.tensors import to_arrays, to_batch
from bfrffusion.models.outside.fast_layers import cast_convolutions, use_fast_layers
from bfrffusion.models.pickles import read_pickled
from bfrffusion.models.weight_files import is_safetensors

Upscaler = Callable[[np.ndarray], np.ndarray]
"""From RGB in [0, 1] to the same, larger by the network's own factor."""


def load_upscaler(path: str | Path, device: torch.device, dtype: torch.dtype) -> Upscaler:
    with needs_extra("upscale"):
        import spandrel

        from bfrffusion.models.outside.spandrel_files import bearable
    try:
        # spandrel itself would try a .pt file as TorchScript, which is code.
        weights = load_file(path) if is_safetensors(Path(path)) else read_pickled(Path(path))
        network = spandrel.ModelLoader().load_from_state_dict(
            spandrel.canonicalize_state_dict(weights)
        )
    except Exception as error:  # each kind of file, and each architecture, has errors of its own
        raise ModelError(f"{path} is no upscaler that spandrel can load.") from error
    if not isinstance(network, spandrel.ImageModelDescriptor) or network.purpose == "FaceSR":
        raise ModelError(f"{path} is for {network.purpose}, not for whole pictures.")
    if (network.input_channels, network.output_channels) != (3, 3):
        raise ModelError(f"{path} does not take and give RGB.")
    dtype = bearable(network, dtype)
    network.to(device).eval()
    if network.architecture.id == "ESRGAN":
        use_fast_layers(network.model.requires_grad_(False))
        cast_convolutions(network.model, dtype)

    @torch.inference_mode()
    def upscale(rgb: np.ndarray) -> np.ndarray:
        # Transformers make float32 tensors of their own, so casting the weights would fail.
        with torch.autocast(device.type, dtype) if dtype != torch.float32 else nullcontext():
            made = network(to_batch([rgb]).to(device))
        if not made.isfinite().all():
            raise ModelError("the upscaler's result is not finite; try --exact.")
        return to_arrays(made)[0]

    return upscale
