"""From aligned faces to maps."""

from pathlib import Path

from bfrffusion.data.matching import by_name
from bfrffusion.errors import PictureError
from bfrffusion.faces.maps import CLASSES, map_image
from bfrffusion.media.opening import explaining_faults
from bfrffusion.media.reading import read_face
from bfrffusion.pfhq.stamps import Stamped, digest, require_apart
from bfrffusion.pretrained.parser import SIDE, Parser
from bfrffusion.processes import Crew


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
