"""The stages that turn a folder of faces into a data set."""

import random
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from bfrffusion.cli import degrade
from bfrffusion.cli.console import count, say, tracked
from bfrffusion.cli.options import ArcFaceFile, Device, Overwrite
from bfrffusion.cli.pfhq import options
from bfrffusion.errors import BfrffusionError, UsageError, list_some, needs_extra
from bfrffusion.files import identity
from bfrffusion.models.registry import REGISTRY

if TYPE_CHECKING:
    from bfrffusion.pfhq.privacy import RealPeople
    from bfrffusion.pfhq.select import Selection


def classify(
    faces: Annotated[Path, Argument(help="A folder of aligned faces.")],
    output: Annotated[Path, Option("-o", "--output", dir_okay=False, help="The CSV to write.")],
    fairface: options.FairFaceFile = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Label faces with a model's guesses at race, gender and age. The same command resumes."""
    with needs_extra("pfhq"):
        from bfrffusion.pfhq.classify import classify
    processes = options.process_group(device)
    classifier, _ = REGISTRY["fairface"].load(fairface, processes.device)
    faults = classify(faces, output, classifier, processes, overwrite)
    options.finish(processes, faults, f"The labels are in {output}")


def select(
    images: Annotated[Path, Argument(help="A folder of aligned faces.")],
    labels: Annotated[Path, Option(dir_okay=False, help="A CSV of file, race, gender and age.")],
    output: options.Folder,
    train_per_group: options.TrainPerGroup = options.TRAIN_PER_GROUP,
    test_per_group: options.TestPerGroup = options.TEST_PER_GROUP,
    min_sharpness: options.MinSharpness = options.MIN_SHARPNESS,
    allow_unbalanced: options.AllowUnbalanced = False,
    seed: Annotated[int, Option(min=0, help="Of the draw.")] = 0,
    real_faces: Annotated[
        Path | None, Option(help="The generator's training faces, whose look-alikes are dropped.")
    ] = None,
    min_angle: options.MinAngle = options.MIN_ANGLE,
    arcface: ArcFaceFile = None,
    device: Device = "auto",
) -> None:
    """Draw sharp, distinct faces equally from the 48 groups, into training and test splits."""
    from bfrffusion.data.matching import by_name
    from bfrffusion.pfhq.labels import read_labels
    from bfrffusion.pfhq.layout import check_folder
    from bfrffusion.pfhq.select import UNLABELLED, Rules, Selection

    rules = Rules(train_per_group, test_per_group, min_sharpness, min_angle)
    pictures = by_name(images, skip=output)
    if identity(output) == identity(images):
        raise UsageError("The data set needs a folder of its own.")
    check_folder(output)
    candidates, strays = read_labels(labels, pictures)
    if strays:  # as when a bad face has been deleted
        say(f"{labels}: there is no picture for {list_some(strays)}.", problem=True)
    random.Random(seed).shuffle(candidates)
    with Selection(rules, real_people(real_faces, arcface, device, min_angle)) as selection:
        selection.removed[UNLABELLED] = len(pictures) - len(candidates)
        selection.consider(candidates, tracked)
    deliver(selection, images, output, labels.name, allow_unbalanced)


def real_people(
    faces: Path | None, arcface: Path | None, device: str, min_angle: float
) -> RealPeople | None:
    if not faces:
        if arcface:
            raise UsageError("--arcface has nothing to compare with: add --real-faces DIR.")
        return None
    from bfrffusion.devices import choose_device
    from bfrffusion.pfhq.privacy import RealPeople

    real = RealPeople(faces, arcface, choose_device(device), tracked)
    say(real.calibration(min_angle))
    return real


def passed_over(selection: Selection) -> str:
    removed = [f"{number:,} {reason}" for reason, number in selection.removed.items() if number]
    return f"Passed over: {', '.join(removed) or 'none'}."


def deliver(
    selection: Selection, sources: Path, output: Path, labels: str, allow_unbalanced: bool
) -> None:
    """Say what was removed and what is lacking, and write the set if it may be written."""
    from bfrffusion.pfhq.layout import write_set

    for fault in selection.faults:
        say(fault, problem=True)
    say(passed_over(selection))
    short, wanted = selection.shortfalls(), selection.rules.per_group
    for group, lacking in short.items():
        say(f"{group} is short by {lacking:,}: it has {wanted - lacking:,} of {wanted:,}.", True)
    if short and not (allow_unbalanced and any(selection.members.values())):
        raise BfrffusionError(
            f"No set was written, since faces are lacking in {count(len(short), 'group')}."
            " Add faces, ask for fewer in each group, or pass --allow-unbalanced."
        )
    written = write_set(selection, sources, output, labels, tracked)
    say(f"Wrote {count(written, 'face')}, a manifest and a datasheet to {output}.")


def pair(
    folder: Annotated[Path, Argument(metavar="DIR", help="A data set, with train/hq or test/hq.")],
    seed: Annotated[int, Option(min=0, help="Of the damage.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Add each face's damaged copy, by Eq. 15."""
    from bfrffusion.pfhq.layout import pair

    whole = [degrade.write_set(split) for split in pair(folder, seed, overwrite)]
    raise Exit(0 if all(whole) else 1)
