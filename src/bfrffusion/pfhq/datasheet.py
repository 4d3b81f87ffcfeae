"""A data set's description: its balance, what each filter removed, and a sheet of samples."""

import re
from collections.abc import Iterable
from itertools import product
from pathlib import Path

import numpy as np

from bfrffusion.files import atomic
from bfrffusion.media.reading import read_picture
from bfrffusion.media.sheets import sheet
from bfrffusion.media.writing import write_picture
from bfrffusion.pfhq import select
from bfrffusion.pfhq.duplicates import SAME_PICTURE
from bfrffusion.pfhq.groups import AGES, GENDERS, RACES, Group
from bfrffusion.pfhq.select import Selection

DATASHEET, SAMPLES, TITLE = "datasheet.md", "samples.jpg", "# Datasheet of a PFHQ face set"
_ROWS = [[Group(race, gender, age) for age in AGES] for race, gender in product(RACES, GENDERS)]
_BLANK = np.full((8, 8, 3), 230, np.uint8)


def _as_text(name: str) -> str:
    return "`" + re.sub(r"[`|\s]", " ", name) + "`"


def _table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    names = list(header)
    lines = [names, ["---"] * len(names), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _balance(selection: Selection) -> str:
    def sizes(group: Group) -> str:
        return " + ".join(f"{len(selection.split(name, group)):,}" for name in ("train", "test"))

    rows = ([f"{row[0].race} {row[0].gender}", *map(sizes, row)] for row in _ROWS)
    short = selection.shortfalls()
    verdict = (
        f"**This set is unbalanced**: {len(short)} groups lack {sum(short.values()):,} faces."
        if short
        else "Every group is full."
    )
    return f"{verdict} Each cell is training + test faces.\n\n{_table(['', *AGES], rows)}"


def _filters(selection: Selection) -> str:
    rules, real = selection.rules, selection.real
    privacy = "**Not checked**: no real faces were given"
    if real:
        privacy = (
            f"Under {rules.min_angle:g}° from one of {len(real):,} real faces,"
            f" by {_as_text(str(real.provenance))}. {real.calibration(rules.min_angle)}"
        )
    tests = {
        select.UNLABELLED: "No row in the labels",
        select.UNNEEDED: "Not examined further",
        select.UNREADABLE: "Damaged, or not square",
        select.BLURRED: f"Laplacian variance of {rules.min_sharpness:g} or less",
        select.REAL: privacy,
        select.DUPLICATE: f"Found to correlate over {SAME_PICTURE} with a face already taken",
    }
    rows = ([name, test, f"{selection.removed[name]:,}"] for name, test in tests.items())
    return _table(["Removed as", "Test", "Pictures"], rows)


def write_datasheet(selection: Selection, folder: Path, labels: str) -> None:
    """`labels` names the file or the network that gave the groups."""
    kept = sum(map(len, selection.members.values()))
    paragraphs = [
        TITLE,
        f"`manifest.csv` lists the {kept:,} faces kept from {kept + selection.removed.total():,}.",
        "## Balance",
        f"The groups come from {_as_text(labels)}. They describe appearance, not identity,"
        " and the balance is only as true as those labels.",
        _balance(selection),
        "## Filters",
        "Each picture counts under the first test that it failed.",
        _filters(selection),
        "## Samples",
        f"![The first face of each group]({SAMPLES})",
    ]
    with atomic(folder / DATASHEET) as partial:
        partial.write_text("\n\n".join(paragraphs) + "\n", "utf-8", "backslashreplace")

    def tile(group: Group) -> tuple[str, np.ndarray]:
        members = selection.members[group]
        return str(group), read_picture(members[0].file).rgb() if members else _BLANK

    write_picture(sheet([list(map(tile, row)) for row in _ROWS]), folder / SAMPLES)
