"""PNG files that record what they were made from, so that a stage can resume without a ledger."""

import json
from dataclasses import dataclass
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from bfrffusion.errors import UsageError
from bfrffusion.files import atomic, identity, sha256_of
from bfrffusion.media.opening import explaining_faults

_KEY = "bfrffusion"


def digest(path: Path) -> str:
    return sha256_of(path)[:16]


def require_apart(source: Path, output: Path) -> None:
    """Results take their sources' names, so in the same tree they could take their places."""
    if identity(output) in map(identity, (source, *source.resolve().parents)) and output.exists():
        raise UsageError(f"The results need a folder of their own, which does not hold {source}.")


@dataclass(frozen=True)
class Stamped:
    path: Path
    origin: dict[str, object]

    def is_done(self, overwrite: bool) -> bool:
        if not self.path.exists():
            return False
        with explaining_faults(self.path), Image.open(self.path) as image:
            same = image.info.get(_KEY) == json.dumps(self.origin)
        if not (same or overwrite):
            raise UsageError(
                f"{self.path} was made from another model, input or setting;"
                " use another folder, or pass --overwrite."
            )
        return same

    def write(self, image: Image.Image) -> None:
        texts = PngInfo()
        texts.add_text(_KEY, json.dumps(self.origin))
        with atomic(self.path) as partial:
            image.save(partial, "PNG", pnginfo=texts)
