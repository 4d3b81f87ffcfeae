"""From a name or a path to a model."""

import os
from pathlib import Path

from safetensors import SafetensorError, safe_open

from bfrffusion.errors import ModelError
from bfrffusion.models.base import FaceModel
from bfrffusion.models.format import HEADER_KEY, from_header

BUNDLED = Path(__file__).parent / "weights" / "compact.safetensors"


def load_model(source: str | os.PathLike[str]) -> FaceModel:
    """Load "compact" or a model file, on the CPU and in the file's precision."""
    path = BUNDLED if source == "compact" else Path(source)
    if not path.is_file():
        raise ModelError(f"{source}: no such model file.")
    try:
        with safe_open(path, "pt") as file:
            header = (file.metadata() or {}).get(HEADER_KEY)
            weights = {name: file.get_tensor(name) for name in file.keys()}
        if header is None:
            raise ModelError("it is not a bfrffusion model.")
        return from_header(header, weights)
    except (ModelError, SafetensorError) as error:
        raise ModelError(f"{path}: {error}") from error
