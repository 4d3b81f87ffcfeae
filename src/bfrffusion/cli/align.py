"""`bfrffusion align`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from bfrffusion.cli.console import count, say, tracked
from bfrffusion.cli.options import Detector, Overwrite


def align(
    inputs: Annotated[
        list[Path],
        Argument(metavar="INPUT...", readable=False, help="Photographs, or folders of them."),
    ],
    output: Annotated[
        Path, Option("-o", "--output", file_okay=False, help="Folder for the faces.")
    ],
    size: Annotated[int, Option(min=16, max=4096, help="Side of each face, in pixels.")] = 512,
    min_size: Annotated[
        int, Option(min=0, help="Leave out a face whose crop has fewer pixels across in the photo.")
    ] = 0,
    test_share: Annotated[
        float,
        Option(
            min=0, max=1, help="Put about this share of the photos in test/hq, the rest in train."
        ),
    ] = 0,
    detector: Detector = None,
    overwrite: Overwrite = False,
) -> None:
    """Cut the faces out of photographs, on the FFHQ template, to train or test on.

    The same command goes on where it was stopped.
    """
    from bfrffusion.data.aligned_sets import AlignedSet, Cutting

    faces = AlignedSet(inputs, output, Cutting(size, min_size, test_share, detector), overwrite)
    waiting = f"Waiting for another command that is writing to {output}."
    sizes, left_out, faceless, failed = list[int](), Counter[str](), 0, 0
    with faces.outputs.claimed(faces.subfolders(), lambda: say(waiting)):
        for harvest in tracked(faces.write(), len(faces.tasks), "Aligning"):
            if harvest.fault:
                say(harvest.fault, problem=True)
            sizes += harvest.sizes
            left_out.update(harvest.left_out)
            faceless += not (harvest.fault or harvest.sizes or harvest.left_out)
            failed += bool(harvest.fault)
    for name, kept in faces.outputs.kept.items():
        say(f"Another file had the name {name}, and is kept as {kept}.")
    notes = {"without a face": faceless, "failed": failed}
    rest = "".join(f"; {number:,} {note}" for note, number in notes.items() if number)
    say(f"Aligned {count(len(sizes), 'face')} from {count(len(faces.tasks), 'file')}{rest}.")
    for reason, number in left_out.items():
        say(f"Left out: {count(number, 'face')} {reason}.")
    tested = f", {faces.in_test_set():,} of them in test/hq" if test_share else ""
    say(f"{output} has the faces{tested}, and a manifest.")
    if not min_size and (enlarged := sum(2 * each < size for each in sizes)):
        say(
            f"{enlarged:,} had to be enlarged over twofold, and would make blurred targets for"
            f" training. --min-size {size // 2}, in a new folder, leaves those out."
        )
    raise Exit(int(failed > 0))
