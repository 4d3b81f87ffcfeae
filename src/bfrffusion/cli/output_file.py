"""A file that the user names for a command to write."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bfrffusion.cli.console import say
from bfrffusion.errors import BfrffusionError, UsageError
from bfrffusion.files import atomic, check_output, identities, keep_aside


class OutputFile:
    """Checked when it is made, before the work; nothing on the disk changes until `writing`."""

    def __init__(
        self,
        path: Path,
        overwrite: bool,
        inputs: Iterable[Path],
        is_ours: Callable[[Path], bool] = lambda _: False,
    ) -> None:
        """A file that `is_ours` is replaced. Any other needs `overwrite`, and is kept aside."""
        self.path, self._is_ours = path, is_ours
        check_output(path, overwrite or is_ours(path), identities(inputs))
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise UsageError(f"{path} cannot be written, since {folder} takes no new files.")

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """A path to write to, which takes the file's place only if the block succeeds."""
        with atomic(self.path) as partial:
            try:
                yield partial
            except BfrffusionError as error:
                error.args = (str(error).replace(str(partial), str(self.path)),)
                raise
            if self.path.is_file() and not self._is_ours(self.path):
                say(f"{self.path} is kept as {keep_aside(self.path)}.")
