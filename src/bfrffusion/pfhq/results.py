"""The PNG files that a stage makes, each of them once."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from bfrffusion.errors import UsageError
from bfrffusion.files import identity, sha256_of
from bfrffusion.jobs.ledger import DATA_LEDGER, Entry, Ledger, Origin
from bfrffusion.jobs.outputs import Outputs
from bfrffusion.media.opening import explaining_faults

_KEY = "bfrffusion"


def digest(path: Path) -> str:
    return sha256_of(path)[:16]


def outputs_in(folder: Path, overwrite: bool, source: Path | None = None) -> Outputs:
    """Results take their sources' names, so in the same tree they could take their places."""
    around = map(identity, (source, *source.resolve().parents) if source else ())
    if folder.exists() and identity(folder) in around:
        raise UsageError(f"The results need a folder of their own, which does not hold {source}.")
    return Outputs(Ledger(folder, DATA_LEDGER), overwrite)


@dataclass(frozen=True)
class PngResult:
    """It also tells in a PNG text how it was made, wherever it is copied to."""

    outputs: Outputs
    stem: str
    settings: Mapping[str, object]
    inputs: Mapping[str, str]

    def is_done(self) -> bool:
        return bool(self.outputs.done(Path(f"{self.stem}.png"), self._origin, self._says_the_same))

    def write(self, image: Image.Image) -> None:
        texts = PngInfo()
        texts.add_text(_KEY, self._text)
        with self.outputs.writing(Path(f"{self.stem}.png"), Entry(self._origin)) as partial:
            image.save(partial, "PNG", pnginfo=texts)

    @property
    def _origin(self) -> Origin:
        return Origin(json.dumps(self.inputs), json.dumps(self.settings))

    @property
    def _text(self) -> str:
        return json.dumps({**self.settings, **self.inputs})

    def _says_the_same(self, path: Path) -> bool:
        with explaining_faults(path), Image.open(path) as image:
            return image.info.get(_KEY) == self._text
