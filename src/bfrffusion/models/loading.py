"""From a name, a path or a hub id to a model."""

import os
from collections.abc import Mapping
from pathlib import Path

from torch import Tensor

from bfrffusion.downloads import BundledFile, is_hub_id
from bfrffusion.errors import BfrffusionError, ModelError, UsageError
from bfrffusion.models.base import FaceModel, StoredModel
from bfrffusion.models.format import CHECKPOINT_HEADER, HEADER_KEY, from_header, part_of
from bfrffusion.models.registry import REGISTRY, RESTORERS, UPSCALERS, Network, folder_of
from bfrffusion.models.weight_files import read_weights
from bfrffusion.options import BICUBIC

_USUAL_NAMES = (
    "model.safetensors",
    "checkpoint_BFRffusion_FFHQ.safetensors",
    "checkpoint_BFRffusion_FFHQ.ckpt",
)
_STABLE_DIFFUSION_PARTS = "model.diffusion_model.", "down_blocks.", "unet."


def load_model(source: str | os.PathLike[str]) -> FaceModel:
    """Load a restorer on the CPU, in the file's precision; `place` makes it ready to restore."""
    model = load_any_model(source)
    if not isinstance(model, FaceModel):
        raise ModelError(f"{source} holds a {model.kind}, not a restorer.")
    return model


def load_model_of[Model: StoredModel](kind: type[Model], source: str | os.PathLike[str]) -> Model:
    model = load_any_model(source)
    if not isinstance(model, kind):
        raise UsageError(f"{source} holds a '{model.kind}' model, where a '{kind.kind}' is needed.")
    return model


def load_any_model(source: str | os.PathLike[str]) -> StoredModel:
    path = locate_model(source)
    try:
        weights, texts = read_weights(path)
        if HEADER_KEY in texts:
            return from_header(texts[HEADER_KEY], weights)
        if path.name == _USUAL_NAMES[0] and (header := path.with_name(CHECKPOINT_HEADER)).is_file():
            return from_header(header.read_text(encoding="utf-8"), part_of(weights))
        return _from_foreign(weights)
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from error.__cause__
    except OSError as error:
        raise ModelError(f"{path}: cannot be read ({error.strerror}).") from error


def locate_model(source: str | os.PathLike[str]) -> Path:
    """From a name, a file, a folder, or `owner/name` or `owner/name:file` on the hub."""
    network = REGISTRY.get(source) if isinstance(source, str) else None
    if network and (network.name in RESTORERS or isinstance(network.source, BundledFile)):
        return _published(network)
    if Path(source).is_file():
        return Path(source)
    place: str | Path = Path(source)
    names: tuple[str, ...] = _USUAL_NAMES
    if not Path(source).is_dir():
        place, _, file = os.fspath(source).partition(":")
        if not isinstance(source, str) or not is_hub_id(place):
            known = ", ".join(RESTORERS)
            raise ModelError(f"{source}: no such model file. Give {known}, a path or a hub id.")
        names = (file,) if file else names
    for name in names:  # one at a time, since a repository may hold one model in several forms
        if (path := folder_of(place, [name]) / name).is_file():
            return path
    raise ModelError(
        f"{place} has no {' or '.join(names)}. Name the file, as in owner/name:file on the hub."
    )


def locate_upscaler(source: str | os.PathLike[str] | None) -> Path | None:
    """From a name or a file. None if no network was asked for."""
    if not source or source == BICUBIC:
        return None
    if isinstance(source, str) and source in UPSCALERS:
        return _published(UPSCALERS[source])
    if not Path(source).is_file():
        known = ", ".join([BICUBIC, *UPSCALERS])
        raise UsageError(f"{source}: no such upscaler. Give {known} or a file.")
    return Path(source)


def _published(network: Network) -> Path:
    network.resolve()  # a missing library is reported before a long download, not after it
    return network.locate()


def _from_foreign(weights: Mapping[str, Tensor]) -> FaceModel:
    def has(*prefixes: str) -> bool:
        return any(name.startswith(prefixes) for name in weights)

    for network in REGISTRY.values():
        if has(*network.foreign_keys):
            return network.resolve(network.converter)(weights)
    if has("control_model.", "controlnet_"):
        raise ModelError("this is a ControlNet, not BFRffusion.")
    if has(*_STABLE_DIFFUSION_PARTS):
        raise ModelError(
            "this is plain Stable Diffusion, without the modules that BFRffusion adds."
            " Restoring needs a trained model, such as checkpoint_BFRffusion_FFHQ.ckpt."
        )
    unknown, others = "these are the weights of some other network", REGISTRY["face-model"]
    try:
        model = others.resolve(others.converter)(weights)
    except ModelError:
        raise
    except BfrffusionError as error:  # a library is missing
        raise ModelError(f"{unknown}, which spandrel may know. {error}") from error
    if model is None:
        raise ModelError(f"{unknown}, which neither bfrffusion nor spandrel knows.")
    return model
