"""Messages and progress bars."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


def say(line: str, problem: bool = False) -> None:
    """Print one line. Control characters in a file's name must not reach the terminal."""
    text = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in line)
    # The stream is looked up now, since a progress bar replaces it to keep itself below.
    stream = sys.stderr if problem else sys.stdout
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def progress_bar() -> "Progress":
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
        disable=not console.is_terminal,
        redirect_stdout=sys.stdout.isatty(),
        refresh_per_second=4,
        speed_estimate_period=300,
    )
