"""Reading other people's PyTorch files, most of them older than its zip format."""

from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from numpy._core.multiarray import _reconstruct
from torch import nn

from bfrffusion.errors import ModelError

Network = TypeVar("Network", bound=nn.Module)

# FID statistics are arrays, pickled under the name that NumPy 1 or NumPy 2 gives this function.
_ARRAYS: list[Any] = [
    _reconstruct,
    (_reconstruct, "numpy.core.multiarray._reconstruct"),
    np.ndarray,
    np.dtype,
    np.dtypes.Float32DType,
    np.dtypes.Float64DType,
]


def read_pickled(path: Path) -> dict[str, Any]:
    """Tensors and arrays only: nothing in the file is run."""
    try:
        with torch.serialization.safe_globals(_ARRAYS):
            return dict(torch.load(path, map_location="cpu", weights_only=True))
    except Exception as error:  # unpickling raises many kinds
        raise ModelError(
            f"{path} is cut short, is no PyTorch file, or holds objects that could run code."
        ) from error


def with_weights(network: Network, path: Path, description: str) -> Network:
    """Load strictly, from a bare state dict, one under `state_dict`, or one of DataParallel."""
    content = read_pickled(path)
    try:
        weights = content.get("state_dict", content)
        network.load_state_dict({name.removeprefix("module."): w for name, w in weights.items()})
    except (AttributeError, RuntimeError) as error:
        raise ModelError(f"{path} does not hold the weights of {description}.") from error
    return network.eval().requires_grad_(False)
