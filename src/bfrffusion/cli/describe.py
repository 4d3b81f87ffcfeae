"""`bfrffusion describe`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from bfrffusion.cli.console import count, say, tracked
from bfrffusion.cli.options import Device
from bfrffusion.cli.pfhq.options import FairFaceFile, process_group
from bfrffusion.errors import BfrffusionError
from bfrffusion.evaluation.naming import named_files, named_folders, require_distinct, slug
from bfrffusion.models.registry import REGISTRY

if TYPE_CHECKING:
    from bfrffusion.pfhq.makeup import Makeup


def describe(
    folders: Annotated[list[str], Argument(metavar="[NAME=]DIR...", help="Folders of faces.")],
    output: Annotated[
        Path, Option("-o", "--output", file_okay=False, help="Folder for the tables.")
    ],
    labels: Annotated[
        list[str] | None,
        Option(metavar="[NAME=]CSV", help="File, race, gender and age. Default: FairFace guesses."),
    ] = None,
    fairface: FairFaceFile = None,
    device: Device = "auto",
) -> None:
    """Tabulate the size and the balance of data sets (the paper's Table I)."""
    from bfrffusion.cli.documents import show_table, write_documents
    from bfrffusion.evaluation.typesetting import writers
    from bfrffusion.pfhq.makeup import Makeup, overview, shares

    named = named_folders(folders)
    require_distinct(["Attribute", "Group", *named], "columns")
    given = named_files(labels or [], list(named), "--labels")
    sets, faults = [Makeup(name, folder, output) for name, folder in named.items()], []
    for each in sets:
        file = given.get(each.name) or each.own_labels() or _guess(each, output, fairface, device)
        if file and (unlabelled := each.count_labels(file)):
            say(f"{file} has no row for {count(unlabelled, 'face')} of {each.name}.", problem=True)
    for each in sets:
        faults += each.look(tracked)
    tables = {"table-1": overview(sets), "shares": shares(sets)}
    for name, table in tables.items():
        write_documents(output, writers(table, name))
        show_table(table)
    for fault in faults:
        say(fault, problem=True)
    say(f"Wrote {' and '.join(tables)} to {output}.")
    raise Exit(int(bool(faults)))


def _guess(faces: Makeup, output: Path, fairface: Path | None, device: str) -> Path | None:
    """The file of FairFace's labels, or None if that network cannot be had."""
    from bfrffusion.data.tables import read_table
    from bfrffusion.pfhq.classify import classify

    processes, file = process_group(device), output / f"labels-{slug(faces.name)}.csv"
    try:
        classifier, _ = REGISTRY["fairface"].load(fairface, processes.device)
    except BfrffusionError as error:
        if fairface:
            raise
        say(f"Going on without race, gender and age for {faces.name}. {error}", problem=True)
        return None
    classify(faces.folder, file, classifier, processes)  # its faults are faces without a row
    return file if read_table(file, ["file"]).rows else None
