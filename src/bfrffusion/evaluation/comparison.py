"""The methods and the test sets of a comparison, checked before any work."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from pathlib import Path

from bfrffusion.data.generated_folders import RUN_DESCRIPTION
from bfrffusion.data.matching import by_name, match
from bfrffusion.data.split import halves_of
from bfrffusion.errors import BfrffusionError, ModelError, UsageError, list_some
from bfrffusion.evaluation.naming import (
    named_files,
    named_folders,
    require_distinct,
    slug,
    split_label,
)
from bfrffusion.evaluation.subjects import INPUT, SizeOf, Subjects, checked_sizes
from bfrffusion.faces.geometry import TEMPLATE_SIDE
from bfrffusion.media.opening import stored_size
from bfrffusion.media.reading import is_square
from bfrffusion.models.loading import locate_model
from bfrffusion.models.registry import RESTORERS


def _key(source: str | Path, output: Path) -> str:
    """Names a folder after where its contents come from, so that a new label restores nothing."""
    place = os.path.relpath(source, output.absolute().parent) if Path(source).exists() else source
    return slug(str(place))


@dataclass(frozen=True)
class Dataset:
    name: str
    folder: Path
    inputs: Path
    reference: Path | None
    files: dict[str, tuple[Path, ...]]
    """For each picture's name, its input and then its reference, if any."""
    _size_of: SizeOf = field(default_factory=lambda: cache(stored_size), repr=False)

    def sizes(self, files: Mapping[str, Sequence[Path]] | None = None) -> set[tuple[int, int]]:
        """Of its own files, or of these, which add results. No file is read twice."""
        return checked_sizes(files or self.files, bool(self.reference), self._size_of)


def find_datasets(tests: Sequence[str], references: Sequence[str], output: Path) -> list[Dataset]:
    folders, datasets = named_folders(tests), []
    clean = named_files(references, list(folders), "--reference")
    for name, folder in folders.items():
        reference, inputs = halves_of(folder) or (None, folder)
        reference = clean.get(name, reference)
        parts = [inputs, reference] if reference else [inputs]
        if any(output.resolve().is_relative_to(part.resolve()) for part in parts):
            raise UsageError(f"{output} lies inside the test set {name}; put it elsewhere.")
        dataset = Dataset(name, folder, inputs, reference, match(parts))
        if not all(map(is_square, dataset.sizes())):
            raise UsageError(f"{folder} has pictures that are not square; run bfrffusion align.")
        datasets.append(dataset)
    return datasets


@dataclass(frozen=True)
class Method:
    label: str
    source: str
    is_model: bool
    """If not, the source is a folder of someone's results."""
    folders: dict[str, Path]
    """Of its results, for each test set that it has any for."""


def find_methods(texts: Sequence[str], datasets: Sequence[Dataset], output: Path) -> list[Method]:
    """Models are downloaded now, so that none is found missing after hours of work."""
    methods = []
    for label, source in map(split_label, texts):
        if is_model := not _holds_results(source):
            locate_model(source)
            own = output / "restored" / (source if source in RESTORERS else _key(source, output))
            folders = {each.name: own / _key(each.inputs, output) for each in datasets}
        else:
            folders = _folders_of_results(Path(source), datasets)
        methods.append(Method(label or _short_name(source), source, is_model, folders))
    require_distinct([INPUT, *(method.label for method in methods)], "methods")
    _require_own_folders(methods, datasets)
    for dataset in datasets:
        others = [method for method in methods if not method.is_model]
        subjects_of(dataset, others)
        if dataset.reference and len(others) < len(methods):
            _require_model_size(dataset)
    return methods


def _require_own_folders(methods: Sequence[Method], datasets: Sequence[Dataset]) -> None:
    """Paths that differ only in punctuation have one slug."""
    origins: dict[Path, tuple[Path, Path]] = {}
    for method, each in product((method for method in methods if method.is_model), datasets):
        origin = Path(method.source).resolve(), each.inputs.resolve()
        if origins.setdefault(folder := method.folders[each.name], origin) != origin:
            raise UsageError(f"Two sets of results would share {folder}; rename a model or a set.")


def _holds_results(source: str) -> bool:
    if source in RESTORERS or not Path(source).is_dir() or Path(source, RUN_DESCRIPTION).exists():
        return False
    with suppress(ModelError):
        return not locate_model(source)
    return True


def _short_name(source: str) -> str:
    path = Path(source).absolute()
    return path.parent.name if path.name == "model.safetensors" else path.resolve().name


def _folders_of_results(folder: Path, datasets: Sequence[Dataset]) -> dict[str, Path]:
    inner, found = {path.name.casefold(): path for path in folder.glob("*/")}, {}
    for each in datasets:
        if own := inner.get(each.name.casefold()) or inner.get(each.folder.name.casefold()):
            found[each.name] = own
    if not found and len(datasets) > 1:
        names = ", ".join(each.name for each in datasets)
        raise UsageError(f"{folder} holds no model, nor a folder of results for any of {names}.")
    return found or {datasets[0].name: folder}


def _require_model_size(dataset: Dataset) -> None:
    if dataset.sizes() != {(TEMPLATE_SIDE, TEMPLATE_SIDE)}:
        raise UsageError(
            f"Models give faces of {TEMPLATE_SIDE} px, so the pairs of {dataset.name} must have"
            f" that size; bfrffusion degrade --preset clean --size {TEMPLATE_SIDE} resizes them."
        )


def subjects_of(dataset: Dataset, methods: Sequence[Method]) -> Subjects:
    """A method may have results for more pictures than the test set has, but not for fewer."""
    folders = {m.label: m.folders[dataset.name] for m in methods if dataset.name in m.folders}
    listings = [by_name(folder) for folder in folders.values()]
    for folder, listing in zip(folders.values(), listings, strict=True):
        if lacking := [name for name in dataset.files if name not in listing]:
            raise BfrffusionError(f"{folder} has no result for {list_some(lacking)}.")
    files = {
        name: (own[0], *(listing[name] for listing in listings), *own[1:])
        for name, own in dataset.files.items()
    }
    square = all(map(is_square, dataset.sizes(files)))
    every = [dataset.inputs, *folders.values()]
    return Subjects([INPUT, *folders], every, True, dataset.reference, files, square)
