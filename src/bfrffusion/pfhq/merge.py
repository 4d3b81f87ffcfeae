"""From CelebAMask-HQ's masks to maps."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bfrffusion.data.matching import by_name
from bfrffusion.errors import PictureError, UsageError
from bfrffusion.faces.maps import CLASSES, map_image
from bfrffusion.media.reading import read_face
from bfrffusion.pfhq.results import PngResult, digest, outputs_in
from bfrffusion.processes import ProcessGroup

_MASK_SIDE = 512
_MASK_NAME = re.compile(rf"(?:.*/)?(\d+)_({'|'.join(CLASSES[1:])})")


def merge_masks(masks: Path, maps: Path, processes: ProcessGroup, overwrite: bool) -> list[str]:
    """CelebAMask-HQ has a file for each part: 00012_hair.png belongs to the face 12.jpg."""
    parts: dict[int, dict[int, Path]] = defaultdict(dict)
    for name, file in by_name(masks, skip=maps).items():
        if found := _MASK_NAME.fullmatch(name):
            parts[int(found[1])][CLASSES.index(found[2])] = file
    if not parts:
        raise UsageError(f"{masks} has no masks named like 00012_hair.png.")
    outputs, faults = outputs_in(maps, overwrite), []
    for (number,) in processes.share(sorted(parts), "Merging"):
        layers = sorted(parts[number].items())  # later classes cover earlier ones
        try:
            inputs = {CLASSES[label]: digest(file) for label, file in layers}
            if not (result := PngResult(outputs, str(number), {}, inputs)).is_done():
                result.write(map_image(np.max(list(_painted(layers)), 0)))
        except PictureError as error:
            faults.append(str(error))
    return processes.gather(faults)


def _painted(layers: list[tuple[int, Path]]) -> Iterator[np.ndarray]:
    for label, file in layers:
        yield (read_face(file, _MASK_SIDE)[..., 0] > 127) * np.uint8(label)
