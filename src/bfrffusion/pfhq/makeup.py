"""What folders of faces are made up of: the paper's Table I, and the shares behind it."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import median_low

from bfrffusion.data.generated_folders import MANIFEST
from bfrffusion.data.matching import by_name, name_of
from bfrffusion.data.skin import TONES, skin_tone
from bfrffusion.data.split import halves_of
from bfrffusion.data.tables import read_table
from bfrffusion.errors import PictureError, UsageError
from bfrffusion.evaluation.text_table import Cell, TextTable
from bfrffusion.faces.geometry import TEMPLATE_SIDE
from bfrffusion.media.opening import stored_size
from bfrffusion.media.reading import is_square
from bfrffusion.parallel import Track, in_threads
from bfrffusion.pfhq.groups import AGES, GENDERS, RACES
from bfrffusion.pfhq.labels import COLUMNS, read_labels

_LABELLED = {"race": RACES, "age": AGES, "gender": GENDERS}
_TONE = "skin tone"
_TOLERANCE = 0.25  # of an even share


class Makeup:
    """Of one folder. In a set of pairs, only the clean half counts."""

    def __init__(self, name: str, folder: Path, skip: Path) -> None:
        self.name, self.folder, self.faces = name, folder, by_name(folder, skip)
        self.sides, self.counts = list[int](), {key: Counter[str]() for key in (*_LABELLED, _TONE)}
        inner = {
            parent for file in self.faces.values() for parent in file.relative_to(folder).parents
        }
        paired = set[str]()
        for clean, damaged in filter(None, (halves_of(folder / parent) for parent in inner)):
            paired |= {name_of(clean.relative_to(folder) / f"{n}.png") for n in by_name(damaged)}
            self.faces = {n: f for n, f in self.faces.items() if not f.is_relative_to(damaged)}
        self.is_paired = self.faces.keys() <= paired

    def look(self, track: Track) -> list[str]:
        """Read the pictures. Gives the faults of those that cannot be read, which do not count."""
        faults, seen = [], in_threads(_look_at, self.faces.values())
        for each in track(seen, len(self.faces), f"Reading {self.name}"):
            if isinstance(each, PictureError):
                faults.append(str(each))
            else:
                self.sides.append(each[0])
                self.counts[_TONE].update(each[1])
        return faults

    def own_labels(self) -> Path | None:
        """The folder's manifest, if it has labels, as that of a PFHQ set has."""
        try:
            return read_table(self.folder / MANIFEST, COLUMNS).path
        except UsageError:
            return None

    def count_labels(self, path: Path) -> int:
        """Gives the number of faces that have none."""
        labelled, _ = read_labels(path, self.faces)
        for key in _LABELLED:
            self.counts[key].update(getattr(face.group, key) for face in labelled)
        return len(self.faces) - len(labelled)


def _look_at(file: Path) -> tuple[int, list[str]] | PictureError:
    """The shorter side, and the skin's tone if this can be an aligned face."""
    try:
        size = stored_size(file)
        return min(size), [skin_tone(file)] if is_square(size) else []
    except PictureError as error:
        return error


def _tick(holds: bool) -> Cell:
    return Cell("✓" if holds else "✗")


def _balanced(counts: Counter[str], groups: Sequence[str]) -> Cell:
    if not (even := counts.total() / len(groups)):
        return Cell("n/a")
    return _tick(all(abs(counts[group] - even) <= _TOLERANCE * even for group in groups))


def overview(sets: Sequence[Makeup]) -> TextTable:
    rows = []
    for each in sets:
        size, side = len(each.sides), median_low(each.sides or [0])
        numbers = Cell(f"{size:,}", value=size), Cell(str(side), value=side)
        ticks = _tick(each.is_paired), _tick(side >= TEMPLATE_SIDE)
        balance = (_balanced(each.counts[key], groups) for key, groups in _LABELLED.items())
        rows.append([Cell(each.name), *numbers, *ticks, *balance])
    title = (
        f"Face data sets. Side is the median shorter side in pixels, and HR is {TEMPLATE_SIDE} or"
        f" more. Balanced means that every group is within {_TOLERANCE:.0%} of an even share."
    )
    headings = ["Dataset", "Size", "Side", "Paired", "HR", *map(str.title, _LABELLED)]
    return TextTable(title, headings, rows, spans=[""] * 5 + ["Balanced"] * len(_LABELLED))


def shares(sets: Sequence[Makeup]) -> TextTable:
    def share(counts: Counter[str], group: str) -> Cell:
        if not counts:
            return Cell("n/a")
        return Cell(f"{(percent := 100 * counts[group] / counts.total()):.1f}", value=percent)

    rows = [
        [Cell(key.capitalize()), Cell(group), *(share(each.counts[key], group) for each in sets)]
        for key, groups in (*_LABELLED.items(), (_TONE, list(TONES)))
        if any(each.counts[key] for each in sets)
        for group in groups
    ]
    headings = ["Attribute", "Group", *(each.name for each in sets)]
    return TextTable("Share of the faces in each group, in percent.", headings, rows, labels=2)
