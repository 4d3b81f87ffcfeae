"""Messages and progress bars."""

import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_LINE_SECONDS = 30  # between lines of progress, where there is no terminal for a bar
_SAMPLES = 100  # the latest, from which a video's speed is taken


def _printable(line: str, stream: TextIO) -> str:
    """Control characters in a file's name must not reach the terminal."""
    text = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in line)
    encoding = stream.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def say(line: str, problem: bool = False) -> None:
    # The stream is looked up now, since a progress bar replaces it to keep itself below.
    stream = sys.stderr if problem else sys.stdout
    print(_printable(line, stream), file=stream, flush=True)


def print_table(
    title: str, headings: Sequence[str], rows: Iterable[Iterable[Sequence[str]]], labels: int
) -> None:
    """A cell is its lines, all but the first of them dim. The first `labels` columns hold names."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def text(first: str, *rest: str) -> Text:
        details = [(f"\n{_printable(line, sys.stdout)}", "dim") for line in rest if line]
        return Text.assemble(_printable(first, sys.stdout), *details)

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(headings):
        table.add_column(
            text(heading), justify="left" if index < labels else "right", overflow="fold"
        )
    for row in rows:
        table.add_row(*(text(*cell) for cell in row))
    say(title)
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def progress_bar(shown: bool = True) -> Progress:
    """A bar on standard error, shown only on a terminal. Descriptions are plain text."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True, soft_wrap=True)
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not (shown and console.is_terminal),
        redirect_stdout=sys.stdout.isatty(),
        refresh_per_second=4,
        speed_estimate_period=300,
    )


class VideoProgress:
    """Shows a video's frames a second and time left, in a row of the bar or else in lines."""

    def __init__(self, bar: Progress) -> None:
        self._bar, self._said_at = bar, monotonic()
        self._file: Path | None = None
        self._row: TaskID | None = None
        self._samples = deque[tuple[float, int]](maxlen=_SAMPLES)

    def __call__(self, file: Path, done: int, total: int) -> None:
        now, text = monotonic(), f"frame {done:,} of {total:,}"
        if self._row is None:
            self._row = self._bar.add_task("")
        if file != self._file:  # no sample yet, since a stopped video first catches up
            self._file = file
            self._samples.clear()
            self._bar.reset(self._row, total=total, completed=done)
        else:
            self._samples.append((now, done))
        start, first = self._samples[0] if self._samples else (now, done)
        if speed := (done - first) / max(now - start, 1e-3):
            text += f", {speed:.3g} frames a second"
        self._bar.update(self._row, completed=done, description=text, visible=done < total)
        if self._bar.disable and speed and now - self._said_at >= _LINE_SECONDS:
            self._said_at, left = now, timedelta(seconds=round((total - done) / speed))
            say(f"{file}: {text}, {left} left.", problem=True)


def tracked[Item](items: Iterable[Item], total: int, description: str) -> Iterator[Item]:
    """The items, under a progress bar."""
    with progress_bar() as bar:
        yield from bar.track(items, total, description=description)
