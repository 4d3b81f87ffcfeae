"""The stages that make maps, generators and faces."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bfrffusion.cli import train as training
from bfrffusion.cli.console import say
from bfrffusion.cli.options import Device, Overwrite, Steps
from bfrffusion.cli.output_file import OutputFile
from bfrffusion.cli.pfhq.options import Folder, Parser, finish, process_group
from bfrffusion.errors import UsageError, needs_extra
from bfrffusion.models.registry import FACE_PARSER
from bfrffusion.options import Sampling


class Trained(StrEnum):
    MAPS = "maps"
    CONTROLNET = "controlnet"
    MAPS_SMALL = "maps-small"
    FACES_SMALL = "faces-small"
    CONTROLNET_SMALL = "controlnet-small"


def parse(
    faces: Annotated[Path, Argument(help="A folder of aligned faces.")],
    output: Folder,
    parser: Parser = FACE_PARSER,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Divide aligned faces into maps of 19 classes."""
    with needs_extra("pfhq"):
        from bfrffusion.pfhq.parse import parse_faces
    processes = process_group(device)
    finish(
        processes,
        parse_faces(faces, output, parser, processes, overwrite),
        f"The maps are in {output}",
    )


def merge(
    masks: Annotated[Path, Argument(help="The folder CelebAMask-HQ-mask-anno.")],
    output: Folder,
    overwrite: Overwrite = False,
) -> None:
    """Join CelebAMask-HQ's masks, a file for each part, into maps."""
    from bfrffusion.pfhq.merge import merge_masks

    processes = process_group("cpu")
    finish(processes, merge_masks(masks, output, processes, overwrite), f"The maps are in {output}")


def train(
    model: Annotated[Trained, Argument(help="What to train.")],
    data: Annotated[Path, Option(help="Maps for a model of maps; otherwise aligned faces.")],
    output: Annotated[Path, Option("-o", "--output", help="The run's folder.")],
    inputs: Annotated[Path | None, Option(help="The faces' maps, for a ControlNet.")] = None,
    changes: training.Changes = None,
) -> None:
    """Train a generator: the same as `bfrffusion train pfhq-MODEL`."""
    training.train(f"pfhq-{model}", data, output, inputs, changes)


def maps(
    model: Annotated[str, Option(help="A model of maps: a file, a run's folder or a hub id.")],
    count: Annotated[int, Option(min=1, help="How many maps.")],
    output: Folder,
    seed: Annotated[int, Option(min=0, max=2**62, help="The first map's; the rest count up.")] = 0,
    steps: Steps = Sampling.steps,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Sample new maps. The same command resumes."""
    with needs_extra("pfhq"):
        from bfrffusion.pfhq.generate import MapSampler
    processes = process_group(device)
    MapSampler(model, steps, processes, overwrite).write(range(seed, seed + count), output)
    finish(processes, [], f"The maps are in {output}")


def edit(
    original: Annotated[Path, Argument(metavar="MAP", help="The map to change.")],
    output: Annotated[Path, Option("-o", "--output", dir_okay=False, help="The PNG to write.")],
    take: Annotated[
        list[str] | None, Option(metavar="PART", help="earrings, hair, glasses, hat or mouth.")
    ] = None,
    donor: Annotated[Path | None, Option("--from", help="The map to take parts from.")] = None,
    remove: Annotated[list[str] | None, Option(metavar="PART", help="A part to remove.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Take parts from another map, or remove them (the paper's Fig. 5)."""
    if not (take or remove) or bool(take) != bool(donor):
        raise UsageError("Give --take PART with --from MAP, or --remove PART.")
    if output.suffix.lower() != ".png":
        raise UsageError(f"A map is a PNG file, so it cannot be {output}.")
    file = OutputFile(output, overwrite, [original, donor or original])
    from bfrffusion.faces.maps import map_image, read_map
    from bfrffusion.pfhq.edit import remove_part, take_part

    classes = read_map(original)
    for part in remove or []:
        classes = remove_part(classes, part.casefold())
    for part in take or []:
        classes = take_part(classes, part.casefold(), read_map(donor or original))
    with file.writing() as partial:
        map_image(classes).save(partial, "PNG")
    say(f"Wrote {output}.")


def generate(
    folder: Annotated[Path, Argument(metavar="MAPS", help="A folder of maps.")],
    model: Annotated[str, Option(help="A ControlNet: a file, a run's folder or a hub id.")],
    output: Folder,
    seed: Annotated[int, Option(min=0, help="Added to the seed that each map's name gives.")] = 0,
    steps: Steps = Sampling.steps,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Generate a face for each map. The same command resumes."""
    with needs_extra("pfhq"):
        from bfrffusion.pfhq.generate import FaceSampler
    processes = process_group(device)
    faults = FaceSampler(model, steps, processes, overwrite).write(folder, output, seed)
    finish(processes, faults, f"The faces are in {output}")
