"""Showing tables, and writing them into an output folder."""

from collections.abc import Callable, Mapping
from pathlib import Path

from bfrffusion.cli.console import print_table, say
from bfrffusion.evaluation.text_table import TextTable
from bfrffusion.jobs.ledger import DATA_LEDGER, Entry, Ledger, Origin
from bfrffusion.jobs.outputs import Outputs


def show_table(table: TextTable) -> None:
    rows = [[[f"{c.mark} {c.text}".strip(), c.detail] for c in row] for row in table.rows]
    print_table(table.title, table.full_headings, rows, table.labels)


def write_documents(folder: Path, writers: Mapping[str, Callable[[Path], object]]) -> None:
    """By file name. Our earlier ones are replaced; one that the user edited is kept aside."""
    outputs = Outputs(Ledger(folder, DATA_LEDGER), overwrite=True)
    for name, write in writers.items():
        with outputs.writing(Path(name), Entry(Origin("", "document"))) as partial:
            write(partial)
    for replaced, kept in outputs.kept.items():
        say(f"Your {folder / replaced} is kept as {kept}.")
