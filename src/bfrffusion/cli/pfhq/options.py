"""What several stages have."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from bfrffusion.cli.console import say, tracked
from bfrffusion.cli.options import network_file

if TYPE_CHECKING:
    from bfrffusion.processes import ProcessGroup

TRAIN_PER_GROUP, TEST_PER_GROUP, MIN_SHARPNESS, MIN_ANGLE = 1250, 10, 150.0, 55.0

Folder = Annotated[Path, Option("-o", "--output", file_okay=False, help="Folder for the results.")]
Parser = Annotated[str, Option(help="A SegFormer face parser: a hub id or a folder.")]
FairFaceFile = Annotated[Path | None, network_file("fairface.onnx, or its makers' .pt file.")]
TrainPerGroup = Annotated[int, Option(min=0, help="Training faces from each of the 48 groups.")]
TestPerGroup = Annotated[int, Option(min=0, help="Test faces from each group.")]
MinSharpness = Annotated[float, Option(min=0, help="Keep a Laplacian variance above this.")]
MinAngle = Annotated[
    float, Option(min=0, max=180, help="Drop a face within this identity angle of a real one.")
]
AllowUnbalanced = Annotated[
    bool, Option("--allow-unbalanced", help="Write the set even if groups fall short.")
]


def process_group(device: str) -> ProcessGroup:
    from bfrffusion.processes import ProcessGroup

    return ProcessGroup(device, tracked)


def finish(processes: ProcessGroup, faults: list[str], done: str) -> None:
    if processes.is_main:
        for fault in faults:
            say(fault, problem=True)
        say(f"{done}; {len(faults):,} failed." if faults else f"{done}.")
    if faults:
        raise Exit(1)
