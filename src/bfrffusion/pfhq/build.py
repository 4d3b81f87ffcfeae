"""The whole pipeline's loop: generate, classify and select until every group is full."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bfrffusion.data.matching import by_name
from bfrffusion.errors import PictureError, list_some
from bfrffusion.parallel import Track
from bfrffusion.pfhq.classify import classify
from bfrffusion.pfhq.fairface import FairFace
from bfrffusion.pfhq.generate import FaceSampler, MapSampler
from bfrffusion.pfhq.labels import read_labels
from bfrffusion.pfhq.select import Selection
from bfrffusion.processes import ProcessGroup

_LARGEST_ROUND = 4096  # maps


@dataclass(frozen=True)
class Builder:
    """Each round has folders of its own below `work`, so that later rounds cost no more."""

    maps: MapSampler
    faces: FaceSampler
    fairface: FairFace
    processes: ProcessGroup
    work: Path

    @property
    def faces_folder(self) -> Path:
        return self.work / "faces"

    def fill(self, selection: Selection, seeds: range, track: Track) -> Iterator[int]:
        """After each round, gives how many faces have been made. The main process selects."""
        made, size = 0, 64
        while made < len(seeds):
            batch = seeds[made : made + size]
            name = f"{batch.start:07}"
            maps, faces = self.work / "maps" / name, self.faces_folder / name
            labels = self.work / "labels" / f"{name}.csv"
            self.maps.write(batch, maps)
            faults = self.faces.write(maps, faces)
            if faults := faults + classify(faces, labels, self.fairface, self.processes):
                raise PictureError(f"{list_some(faults, ' ')} Delete those to make them again.")
            if self.processes.is_main:  # the seeds' order is as random as any other
                selection.consider(read_labels(labels, by_name(faces))[0], track)
            made, size = made + len(batch), min(2 * size, _LARGEST_ROUND)
            yield made
            if not self.processes.gather([bool(selection.shortfalls())])[0]:
                return
