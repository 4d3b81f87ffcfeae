"""Reading tensors from a safetensors file or a PyTorch checkpoint, without running any of it."""

import pickle
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from bfrffusion.errors import ModelError
from bfrffusion.models.pickles import OLD_FORMAT, unpickle

# Where checkpoints keep their weights. BasicSR's moving average is what its makers run.
_WRAPPERS = "state_dict", "model_state_dict", "params_ema", "params-ema", "params", "model", "net"


def is_safetensors(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(9)[8:] == b"{"


def read_weights(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The tensors, mapped from the disk, and the header's texts. The contents decide the format."""
    if is_safetensors(path):
        with _opened(path) as file:
            return {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}
    with path.open("rb") as file:
        start = file.read(64)
    if start.startswith(b"PK"):
        _require_whole(path)
    if start.startswith((b"PK", OLD_FORMAT)):
        return _read_checkpoint(path), {}
    if not start:
        raise ModelError("the file is empty.")
    if start.startswith(b"version https://git-lfs"):
        raise ModelError("this is a Git LFS pointer, not the model; run git lfs pull.")
    if start.lstrip().lower().startswith((b"<!doctype", b"<html")):
        raise ModelError("this is a web page, not the model; download it again in a browser.")
    raise ModelError("this is neither a safetensors file nor a PyTorch checkpoint.")


def load_published(
    network: nn.Module, path: Path, title: str, stored_name: Callable[[str], str] = str
) -> None:
    """Fill a network from its makers' safetensors file, which may hold more, by other names."""
    try:
        with safe_open(path, "pt") as file:
            weights = {name: file.get_tensor(stored_name(name)) for name in network.state_dict()}
        network.load_state_dict(weights)
    except (SafetensorError, RuntimeError) as error:
        raise ModelError(f"{path} is not {title} in safetensors.") from error


def read_texts(path: Path) -> dict[str, str]:
    """Those in a safetensors file's header."""
    with _opened(path) as file:
        return file.metadata() or {}


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "pt") as file:
            yield file
    except SafetensorError as error:
        raise ModelError(
            "this safetensors file is cut short or damaged; download it again."
        ) from error


def _require_whole(path: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            whole = archive.testzip() is None  # torch.load would not look at the checksums
    except zipfile.BadZipFile, zlib.error, EOFError:
        whole = False
    if not whole:
        raise ModelError("this checkpoint is cut short or damaged; download it again.")


def _read_checkpoint(path: Path) -> dict[str, Tensor]:
    try:
        content = unpickle(path)
    except pickle.UnpicklingError as error:
        raise ModelError(
            "this checkpoint holds Python objects besides tensors, and loading those could run"
            " code. Save its state_dict alone."
        ) from error
    except (RuntimeError, EOFError) as error:
        raise ModelError("this is cut short, or is no PyTorch checkpoint.") from error
    inner = (content.get(key) for key in _WRAPPERS) if isinstance(content, dict) else ()
    weights = next((each for each in inner if isinstance(each, dict)), content)
    if not isinstance(weights, dict) or not all(
        isinstance(name, str) and isinstance(tensor, Tensor) for name, tensor in weights.items()
    ):
        raise ModelError("this is a checkpoint of some other network, not BFRffusion.")
    return weights
