"""Reading other people's PyTorch files, most of them older than its zip format."""

import pickle
import pkgutil
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import nn

from bfrffusion.errors import ModelError

OLD_FORMAT = b"\x80\x02\x8a\x0a"
"""How a file from before PyTorch 1.6 begins."""

# FID statistics are arrays, pickled under the name that NumPy 1 or NumPy 2 gives this function.
_RECONSTRUCT = np.empty(0).__reduce__()[0]
_ARRAYS: dict[str, Any] = {
    "numpy.core.multiarray._reconstruct": _RECONSTRUCT,
    "numpy._core.multiarray._reconstruct": _RECONSTRUCT,
    "numpy.ndarray": np.ndarray,
    "numpy.dtype": np.dtype,
}
_TENSORS = {
    "_codecs.encode",
    "collections.OrderedDict",
    "torch._utils._rebuild_parameter",
    "torch._utils._rebuild_tensor",
    "torch._utils._rebuild_tensor_v2",
}


class _Unpickler(pickle.Unpickler):
    """For the old format, which `weights_only` refuses. It knows only tensors and arrays."""

    def find_class(self, module: str, name: str) -> Any:
        full_name = f"{module}.{name}"
        if full_name not in _ARRAYS.keys() | _TENSORS:
            raise pickle.UnpicklingError(f"{full_name} is neither a tensor nor an array")
        found: Any = _ARRAYS.get(full_name) or pkgutil.resolve_name(full_name)
        # A pickle could change a function's attributes, but not those of its bound `__call__`.
        return found if isinstance(found, type) else found.__call__


_RESTRICTED_PICKLE = SimpleNamespace(
    __name__="pickle",
    Unpickler=_Unpickler,
    load=lambda file, **options: _Unpickler(file, **options).load(),
)


def unpickle(path: Path) -> Any:
    """A PyTorch file of either format. Raises UnpicklingError where loading would run code."""
    with path.open("rb") as file:
        is_old = file.read(len(OLD_FORMAT)) == OLD_FORMAT
    if is_old:
        return torch.load(path, "cpu", _RESTRICTED_PICKLE, weights_only=False)
    named = [(found, name) for name, found in _ARRAYS.items()]
    with torch.serialization.safe_globals([*named, np.dtypes.Float32DType, np.dtypes.Float64DType]):
        return torch.load(path, "cpu", weights_only=True, mmap=True)


def read_pickled(path: Path) -> dict[str, Any]:
    """Tensors and arrays only: nothing in the file is run."""
    try:
        return dict(unpickle(path))
    except Exception as error:  # unpickling raises many kinds
        raise ModelError(
            f"{path} is cut short, is no PyTorch file, or holds objects that could run code."
        ) from error


def with_weights[N: nn.Module](network: N, path: Path, description: str) -> N:
    """Load strictly, from a bare state dict, one under `state_dict`, or one of DataParallel."""
    content = read_pickled(path)
    try:
        weights = content.get("state_dict", content)
        network.load_state_dict({name.removeprefix("module."): w for name, w in weights.items()})
    except (AttributeError, RuntimeError) as error:
        raise ModelError(f"{path} does not hold the weights of {description}.") from error
    return network.eval().requires_grad_(False)
