"""CSV files, as spreadsheets save them and open them."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath

from bfrffusion.data.matching import name_of
from bfrffusion.errors import BfrffusionError, UsageError
from bfrffusion.files import atomic

_SEPARATORS = ",;\t|"
_TITLE_ROWS = 20  # the most that may stand above the header
# A spreadsheet would run such text as a formula, so it is written behind an apostrophe.
_FORMULA = re.compile(r"'*\s*[=+\-@\t\r]")


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: dict[str, str]


@dataclass(frozen=True)
class Table:
    path: Path
    columns: list[str]
    """In lower case."""
    rows: list[Row]

    def by_name(self, names: Collection[str]) -> tuple[dict[str, Row], list[Row]]:
        """The row for each of the pictures' names that has one, and the rows that name none.

        A `file` cell may lack the extension, and may have further folders in front.
        """
        found: dict[str, tuple[int, Row]] = {}
        unknown = []
        for row in self.rows:
            parts = PurePosixPath(row.cells["file"].replace("\\", "/")).parts
            tails = ("/".join(parts[cut:]) for cut in range(len(parts)))
            forms = (name_of(tail + ending) for tail in tails for ending in (".png", ""))
            distance, name = next(((n // 2, x) for n, x in enumerate(forms) if x in names), (0, ""))
            if not name:
                unknown.append(row)
                continue
            nearest, first = found.setdefault(name, (distance, row))
            if distance < nearest:
                found[name] = distance, row
                unknown.append(first)
            elif distance > nearest:
                unknown.append(row)
            elif first.cells != row.cells:
                raise BfrffusionError(
                    f"{self.path}: lines {first.line} and {row.line} say different things"
                    f" about {name}."
                )
        return {name: row for name, (_, row) in found.items()}, unknown


def read_table(path: Path, required: Sequence[str]) -> Table:
    """The header is the first row that has the `required` columns, under any usual separator."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'.") from None
    except FileNotFoundError:
        raise UsageError(f"{path}: no such file.") from None
    nearest = set(required)
    for separator in _SEPARATORS:
        reader = csv.reader(
            io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True
        )
        filled = ((reader.line_num, cells) for cells in reader if "".join(cells).strip())
        found = False
        try:
            for _, cells in islice(filled, _TITLE_ROWS):
                header = [cell.strip().casefold() for cell in cells]
                nearest = min(nearest, set(required) - set(header), key=len)
                if found := set(required) <= set(header) and len(header) > 1:
                    return _table(path, header, filled)
        except csv.Error as error:
            if found:  # otherwise this is only the wrong separator
                raise UsageError(
                    f"{path}, up to line {reader.line_num}: {error}; is a quotation mark unpaired?"
                ) from None
    lacking = ", ".join(name for name in required if name in nearest) or "a second column"
    raise UsageError(f"{path} needs a header row with {', '.join(required)}; it lacks {lacking}.")


def _table(path: Path, header: list[str], lines: Iterable[tuple[int, list[str]]]) -> Table:
    columns = [name for name in header if name]
    if twice := {name for name in columns if columns.count(name) > 1}:
        raise UsageError(f"{path} has two columns named '{min(twice)}'.")
    rows = []
    for line, cells in lines:
        if any(cell.strip() for cell in cells[len(header) :]):
            raise UsageError(f"{path}, line {line}: there are more cells than in the header.")
        texts = [_unguarded(cell.strip()) for cell in cells] + [""] * len(header)
        rows.append(
            Row(line, {name: text for name, text in zip(header, texts, strict=False) if name})
        )
    return Table(path, columns, rows)


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _guarded(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    with (
        atomic(path) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_guarded, columns))
        writer.writerows([_guarded(row.get(column)) for column in columns] for row in rows)
