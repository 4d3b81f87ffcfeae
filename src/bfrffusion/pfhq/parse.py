"""From aligned faces, or from CelebAMask-HQ's masks, to maps."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bfrffusion.data.matching import by_name
from bfrffusion.errors import PictureError, UsageError
from bfrffusion.faces.maps import CLASSES, map_image
from bfrffusion.media.opening import explaining_faults
from bfrffusion.media.reading import read_face
from bfrffusion.pfhq.stamps import Stamped, digest, require_apart
from bfrffusion.pretrained.parser import SIDE, Parser
from bfrffusion.processes import Crew

_MASK_NAME = re.compile(rf"(?:.*/)?(\d+)_({'|'.join(CLASSES[1:])})")


def parse_faces(faces: Path, maps: Path, source: str, crew: Crew, overwrite: bool) -> list[str]:
    """Write each face's map under the face's name. Gives the faults of those that have none."""
    files = by_name(faces, skip=maps)
    require_apart(faces, maps)
    parser = Parser(source, CLASSES, crew.device)
    weights, faults = digest(parser.weights), []
    for (name,) in crew.share(list(files), "Parsing"):
        try:
            with explaining_faults(file := files[name]):
                result = Stamped(maps / f"{name}.png", {"model": weights, "face": digest(file)})
            if not result.is_done(overwrite):
                result.write(map_image(parser(read_face(file, SIDE))))
        except PictureError as error:
            faults.append(str(error))
    return crew.gather(faults)


def merge_masks(masks: Path, maps: Path, crew: Crew, overwrite: bool) -> list[str]:
    """CelebAMask-HQ has a file for each part: 00012_hair.png belongs to the face 12.jpg."""
    parts: dict[int, dict[int, Path]] = defaultdict(dict)
    for name, file in by_name(masks, skip=maps).items():
        if found := _MASK_NAME.fullmatch(name):
            parts[int(found[1])][CLASSES.index(found[2])] = file
    if not parts:
        raise UsageError(f"{masks} has no masks named like 00012_hair.png.")
    faults = []
    for (number,) in crew.share(sorted(parts), "Merging"):
        layers = sorted(parts[number].items())  # later classes cover earlier ones
        try:
            origin: dict[str, object] = {CLASSES[label]: digest(file) for label, file in layers}
            if not (result := Stamped(maps / f"{number}.png", origin)).is_done(overwrite):
                result.write(map_image(np.max(list(_painted(layers)), 0)))
        except PictureError as error:
            faults.append(str(error))
    return crew.gather(faults)


def _painted(layers: list[tuple[int, Path]]) -> Iterator[np.ndarray]:
    for label, file in layers:
        yield (read_face(file, SIDE)[..., 0] > 127) * np.uint8(label)
