"""From aligned faces to maps."""

from pathlib import Path

from bfrffusion.data.matching import by_name
from bfrffusion.errors import PictureError
from bfrffusion.faces.maps import CLASSES, map_image
from bfrffusion.media.opening import explaining_faults
from bfrffusion.media.reading import read_face
from bfrffusion.pfhq.parser import SIDE, Parser
from bfrffusion.pfhq.results import PngResult, digest, outputs_in
from bfrffusion.processes import ProcessGroup


def parse_faces(
    faces: Path, maps: Path, source: str, processes: ProcessGroup, overwrite: bool
) -> list[str]:
    """Write each face's map under the face's name. Gives the faults of those that have none."""
    files = by_name(faces, skip=maps)
    outputs = outputs_in(maps, overwrite, faces)
    parser = Parser(source, CLASSES, processes.device)
    weights, faults = digest(parser.weights), []
    for (name,) in processes.share(list(files), "Parsing"):
        try:
            with explaining_faults(file := files[name]):
                result = PngResult(outputs, name, {"model": weights}, {"face": digest(file)})
            if not result.is_done():
                result.write(map_image(parser(read_face(file, SIDE))))
        except PictureError as error:
            faults.append(str(error))
    return processes.gather(faults)
