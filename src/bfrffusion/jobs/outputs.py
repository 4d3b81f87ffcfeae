"""Writing into the output folder, so that no file is lost and nothing is done twice."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bfrffusion.errors import UsageError
from bfrffusion.files import check_output, identities, remove_partial_files
from bfrffusion.jobs.ledger import Entry, Ledger, Origin
from bfrffusion.jobs.names import COMPARISONS, ORIGINAL_CROPS, RESTORED_CROPS, Task
from bfrffusion.media.writing import writing


class Outputs:
    def __init__(
        self, folder: Path, given: Sequence[Path], tasks: Sequence[Task], overwrite: bool
    ) -> None:
        self.folder, self._overwrite, self._ledger = folder, overwrite, Ledger(folder)
        self._inputs = identities(task.input for task in tasks)
        self._subfolders = {task.name.parent for task in tasks}
        self._among_inputs = any(path.resolve() in folder.resolve().parents for path in given)

    @contextmanager
    def claimed(self, on_waiting: Callable[[], None]) -> Iterator[None]:
        """Have the folder alone, cleared of what a killed command left half written."""
        with self._ledger.claimed(on_waiting):
            for kind in ("", COMPARISONS, ORIGINAL_CROPS, RESTORED_CROPS):
                for subfolder in self._subfolders:
                    remove_partial_files(self.folder / kind / subfolder)
            yield

    def done(self, name: Path, origin: Origin) -> Entry | None:
        """The entry of an earlier result from this origin; None if `name` is free to be written.

        Raises UsageError where writing would destroy something.
        """
        path = self.folder / name
        check_output(path, overwrite=True, inputs=self._inputs)
        entry = self._ledger.find(name)
        if entry and entry.origin == origin:
            return entry
        if entry and not self._overwrite:
            other = (
                "with other settings"
                if entry.origin.input == origin.input
                else "from another input"
            )
            raise UsageError(f"{path} was made {other}; pass --overwrite to replace it.")
        # An output folder inside an input folder is not listed, yet it may hold originals.
        if not entry and self._among_inputs and path.exists():
            raise UsageError(f"{path} lies among the inputs and is no earlier result, so it stays.")
        check_output(path, self._overwrite, self._inputs)
        return None

    @contextmanager
    def writing(self, name: Path, entry: Entry) -> Iterator[Path]:
        """A path to write to, which becomes `name` if the block succeeds."""
        with writing(self.folder / name) as partial:
            yield partial
            self.done(name, entry.origin)  # a file may have appeared during the work
            self._ledger.record(name, partial, entry)
