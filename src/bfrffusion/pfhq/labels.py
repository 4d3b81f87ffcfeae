"""Label files: each picture's group."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from bfrffusion.data.tables import read_table
from bfrffusion.errors import BfrffusionError, list_some
from bfrffusion.pfhq.groups import Group, group_of

COLUMNS = ["file", *Group._fields]


class Candidate(NamedTuple):
    file: Path
    group: Group


def read_labels(path: Path, pictures: Mapping[str, Path]) -> tuple[list[Candidate], list[str]]:
    """The labelled ones of `pictures`, in their order, and the rows that name no picture."""
    rows, unknown = read_table(path, COLUMNS).by_name(pictures)
    strays = [f"'{row.cells['file']}' (line {row.line})" for row in unknown]
    if not rows:
        example = f"; it begins with {strays[0]}" if strays else ""
        raise BfrffusionError(f"No row of {path} names one of the pictures{example}.")
    candidates, faults = [], []
    for name, file in pictures.items():
        if row := rows.get(name):
            words = (row.cells[column] for column in Group._fields)
            try:
                candidates.append(Candidate(file, group_of(*words)))
            except ValueError as error:
                faults.append((row.line, str(error)))
    if faults:
        lines = [f"line {line}: {fault}" for line, fault in sorted(faults)]
        raise BfrffusionError(f"{path}, {list_some(lines, '; ')}.")
    return candidates, strays
