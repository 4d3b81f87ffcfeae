"""Sampling maps, and a face for each map."""

import os
import zlib
from collections.abc import Sequence
from pathlib import Path

import torch
from PIL import Image

from bfrffusion.data.matching import by_name
from bfrffusion.devices import fast_dtype
from bfrffusion.errors import PictureError, UsageError
from bfrffusion.faces.maps import PALETTE, map_image, read_map, resize_map
from bfrffusion.media.picture import to_integers
from bfrffusion.media.tensors import to_arrays, to_batch
from bfrffusion.models.generator.model import Generator
from bfrffusion.models.generator.spaces import classes_of
from bfrffusion.models.loading import load_model_of, locate_model
from bfrffusion.options import Sampling
from bfrffusion.pfhq.results import PngResult, digest, outputs_in
from bfrffusion.processes import ProcessGroup

_BATCH = 8


class _Sampler:
    def __init__(self, source: str, steps: int, processes: ProcessGroup, overwrite: bool) -> None:
        self.steps, self.processes, self.overwrite = (
            Sampling(steps=steps).steps,
            processes,
            overwrite,
        )
        path = locate_model(source)
        # Half precision would make a picture depend more on its batch, so only a GPU takes it.
        dtype = torch.float32 if processes.device.type == "cpu" else fast_dtype(processes.device)
        self.model = load_model_of(Generator, path).place(processes.device, dtype)
        self.origin: dict[str, object] = {"model": digest(path), "steps": steps}

    def missing(self, results: Sequence[PngResult]) -> list[int]:
        """A batch is sampled whole if any of it is missing, so that its rounding stays the same."""
        return [n for n, result in enumerate(results) if not result.is_done()]


class MapSampler(_Sampler):
    def __init__(
        self, source: str, steps: int, processes: ProcessGroup, overwrite: bool = False
    ) -> None:
        super().__init__(source, steps, processes, overwrite)
        if self.model.settings.space != "classes":
            raise UsageError(f"{source} makes faces; give a model from the recipe pfhq-maps.")

    def write(self, seeds: range, folder: Path) -> None:
        """Each map is named after its seed."""
        outputs = outputs_in(folder, self.overwrite)
        for batch in self.processes.share(seeds, "Sampling maps", _BATCH):
            results = [PngResult(outputs, f"{n:07}", self.origin | {"seed": n}, {}) for n in batch]
            if missing := self.missing(results):
                maps = classes_of(self.model.sample(batch, steps=self.steps)).byte().cpu().numpy()
                for index in missing:
                    results[index].write(map_image(maps[index]))
        self.processes.gather([])


class FaceSampler(_Sampler):
    def __init__(
        self, source: str, steps: int, processes: ProcessGroup, overwrite: bool = False
    ) -> None:
        super().__init__(source, steps, processes, overwrite)
        if not self.model.settings.controlled:
            raise UsageError(f"{source} takes no maps; give a model from pfhq-controlnet.")

    def write(self, maps: Path, folder: Path, seed: int = 0) -> list[str]:
        """Each face is named after its map. Gives the faults of the maps that have none."""
        files, faults = by_name(maps, skip=folder), []
        outputs = outputs_in(folder, self.overwrite, maps)
        for names in self.processes.share(list(files), "Generating faces", _BATCH):
            painted, seeds, results = [], [], []
            for name in names:
                try:
                    painted.append(PALETTE[resize_map(read_map(files[name]), self.model.side)])
                except PictureError as error:
                    faults.append(str(error))
                    continue
                seeds.append(seed_of(name, seed))
                settings, inputs = self.origin | {"seed": seeds[-1]}, {"map": digest(files[name])}
                results.append(PngResult(outputs, name, settings, inputs))
            if missing := self.missing(results):
                faces = self.model.sample(
                    seeds, to_batch(painted).to(self.processes.device), self.steps
                )
                pixels = to_integers(to_arrays(faces))
                for index in missing:
                    results[index].write(Image.fromarray(pixels[index]))
        return self.processes.gather(faults)


def seed_of(name: str, offset: int) -> int:
    """From the file's name alone, so that an edited map in another folder keeps its noise."""
    stem = name.rpartition("/")[2]
    number = int(stem) if stem.isdecimal() else zlib.crc32(os.fsencode(stem))
    return (number + offset) % 2**63
