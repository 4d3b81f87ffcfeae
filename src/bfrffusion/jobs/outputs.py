"""Writing into an output folder, so that no file is lost and nothing is done twice.

`restore`, `degrade` and the stages of `pfhq` all resume through this.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from filecmp import cmp
from pathlib import Path

from bfrffusion.errors import UsageError
from bfrffusion.files import (
    KEPT_NAME,
    check_output,
    identities,
    inheriting,
    keep_aside,
    remove_partial_files,
)
from bfrffusion.jobs.ledger import DATA_LEDGER, RESULTS_LEDGER, Entry, Ledger, Origin
from bfrffusion.media.writing import writing

# In a data set, a file that is kept must not pass for one of its pictures.
_KEPT = {RESULTS_LEDGER: KEPT_NAME, DATA_LEDGER: "{stem}{suffix}.kept{number}"}


class Outputs:
    def __init__(
        self,
        ledger: Ledger,
        overwrite: bool,
        inputs: Iterable[Path] = (),
        input_folders: Iterable[Path] = (),
        bundled: str = "",
    ) -> None:
        """With `overwrite`, results of other `bundled` networks than these are made again."""
        self.bundled, self.kept = bundled, dict[Path, Path]()
        self.ledger, self.folder, self._overwrite = ledger, ledger.folder, overwrite
        self._inputs, parents = identities(inputs), self.folder.resolve().parents
        self._among_inputs = any(path.resolve() in parents for path in input_folders)

    @contextmanager
    def claimed(self, subfolders: Iterable[Path], on_waiting: Callable[[], None]) -> Iterator[None]:
        """Have the folder alone, cleared of what a killed command left half written."""
        with self.ledger.claimed(on_waiting):
            for subfolder in subfolders:
                remove_partial_files(self.folder / subfolder)
            yield

    def done(
        self, name: Path, origin: Origin, is_result: Callable[[Path], bool] | None = None
    ) -> Entry | None:
        """The entry of an earlier result from this origin; None if `name` is free to be written.

        `is_result` may recognise a file that the ledger does not, which is then entered in it.
        Raises UsageError where writing would destroy something.
        """
        path = self.folder / name
        check_output(path, overwrite=True, inputs=self._inputs)
        entry = self.ledger.find(name)
        if (
            not (entry and entry.origin == origin)
            and is_result
            and path.is_file()
            and is_result(path)
        ):
            self.ledger.record(name, path, entry := Entry(origin))
        if entry and entry.origin == origin:
            return None if self._overwrite and entry.bundled != self.bundled else entry
        if entry and not self._overwrite:
            same_input = entry.origin.input == origin.input
            other = "with other settings" if same_input else "from another input"
            raise UsageError(f"{path} was made {other}; pass --overwrite to replace it.")
        # An output folder inside an input folder is not listed, yet it may hold originals.
        if not entry and self._among_inputs and path.exists():
            raise UsageError(f"{path} lies among the inputs and is no earlier result, so it stays.")
        check_output(path, self._overwrite, self._inputs)
        return None

    @contextmanager
    def writing(self, name: Path, entry: Entry, like: Path | None = None) -> Iterator[Path]:
        """A path to write to, which becomes `name` if the block succeeds.

        It gets the time and the privacy of the file `like`. Someone else's file goes to `kept`.
        """
        with writing(path := self.folder / name) as partial:
            with inheriting(partial, like):
                yield partial
            self.done(name, entry.origin)  # a file may have appeared during the work
            if path.is_file() and not self.ledger.find(name) and not cmp(path, partial, False):
                self.kept[name] = keep_aside(path, _KEPT[self.ledger.name])
            self.ledger.record(name, partial, entry._replace(bundled=self.bundled))
