"""`bfrffusion degrade`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from bfrffusion.cli.console import count, say, tracked
from bfrffusion.cli.options import Overwrite

if TYPE_CHECKING:
    from bfrffusion.data.damaged_sets import DamagedSet


def degrade(
    clean: Annotated[Path, Argument(help="A folder of clean faces.")],
    output: Annotated[
        Path, Option("-o", "--output", file_okay=False, help="Folder for the damaged faces.")
    ],
    preset: Annotated[
        str,
        Option(
            help="paper (Eq. 15), mild, severe, released, small, tiny, scan, halftone, shaken,"
            " reposted, video or clean."
        ),
    ] = "paper",
    seed: Annotated[int, Option(min=0, help="Another seed gives other damage.")] = 0,
    size: Annotated[
        int | None, Option(min=16, max=4096, help="First resize the faces to this side.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Make a test set: damaged copies of clean faces, with their parameters in a manifest."""
    from bfrffusion.data.damaged_sets import DamagedSet

    raise Exit(0 if write_set(DamagedSet(clean, output, preset, seed, size, overwrite)) else 1)


def write_set(damaged: DamagedSet) -> bool:
    """True if no face failed."""
    total, failed = len(damaged.sources), 0
    for fault in filter(None, tracked(damaged.write(), total, "Degrading")):
        say(fault, problem=True)
        failed += 1
    rest = f"; {failed:,} failed" if failed else ""
    say(f"Wrote {count(total - failed, 'face')} and their manifest to {damaged.folder}{rest}.")
    return not failed
