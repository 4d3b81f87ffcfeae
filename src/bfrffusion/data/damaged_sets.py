"""Folders of damaged faces, which the same seed makes again."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from functools import cache
from pathlib import Path

import numpy as np

from bfrffusion.data.degradation import CLEAN, PRESETS
from bfrffusion.data.generated_folders import DAMAGE_COLUMNS, MANIFEST, holds_damaged_set
from bfrffusion.data.matching import by_name
from bfrffusion.data.tables import read_table, write_table
from bfrffusion.errors import PictureError, UsageError
from bfrffusion.files import check_output, identities, identity, sha256_of
from bfrffusion.jobs.ledger import DATA_LEDGER, Entry, Ledger, Origin
from bfrffusion.jobs.outputs import Outputs
from bfrffusion.media.opening import explaining_faults
from bfrffusion.media.picture import Picture
from bfrffusion.media.reading import read_face, read_picture
from bfrffusion.media.writing import encode_picture
from bfrffusion.parallel import in_threads

_RARE_COLUMNS = ["cross_sigma", "angle", "grain", "sharpening", "motion", "second_quality"]
_RARE_COLUMNS += ["blotches", "screen", "scan_lines", "video_quality"]


class DamagedSet:
    """A face's damage depends on its name and the seed, not on what else is in the folder."""

    def __init__(
        self,
        clean: Path,
        folder: Path,
        preset: str = "paper",
        seed: int = 0,
        side: int | None = None,
        overwrite: bool = False,
    ) -> None:
        if preset not in (*PRESETS, CLEAN):
            raise UsageError(f"The preset must be one of {', '.join(PRESETS)} or {CLEAN}.")
        self.clean, self.folder, self.preset, self.seed = clean, folder, preset, seed
        self.side = side
        self.sources = by_name(clean, skip=folder)
        if identity(folder) == identity(clean):
            raise UsageError("The damaged faces need a folder of their own.")
        self._outputs = Outputs(Ledger(folder, DATA_LEDGER), overwrite, self.sources.values())
        self._rows: dict[str, Mapping[str, object]] = {}
        if holds_damaged_set(folder):  # faces from an earlier command keep their rows
            earlier = (row.cells for row in read_table(folder / MANIFEST, ["file"]).rows)
            self._rows = {row["file"]: row for row in earlier if (folder / row["file"]).exists()}
        else:
            check_output(folder / MANIFEST, overwrite, identities(self.sources.values()))

    def write(self) -> Iterator[str | None]:
        """Gives each face's fault, or None. The manifest is written after the last."""
        for outcome in in_threads(self._write_one, self.sources):
            if isinstance(outcome, dict):
                self._rows[str(outcome["file"])] = outcome
            yield outcome if isinstance(outcome, str) else None
        rows = [self._rows[file] for file in sorted(self._rows)]
        rare = [column for column in _RARE_COLUMNS if any(row.get(column) for row in rows)]
        write_table(self.folder / MANIFEST, DAMAGE_COLUMNS + rare, rows)

    def _write_one(self, name: str) -> dict[str, object] | str:
        source, file = self.sources[name], Path(f"{name}.png")
        rng = np.random.default_rng([self.seed, *hashlib.sha256(os.fsencode(name)).digest()])
        damage = None if self.preset == CLEAN else PRESETS[self.preset].draw(rng)

        @cache
        def damaged() -> np.ndarray:
            face = read_face(source, self.side) if self.side else read_picture(source).rgb()
            return damage.apply_to_any_size(face, rng) if damage else face

        def is_result(path: Path) -> bool:
            return np.array_equal(read_picture(path).pixels, damaged())

        try:
            with explaining_faults(source):
                origin = Origin(sha256_of(source), f"{self.preset} {self.seed} {self.side}")
            if not self._outputs.done(file, origin, is_result):
                with self._outputs.writing(file, Entry(origin)) as partial:
                    encode_picture(Picture(damaged()), partial, "PNG")
        except PictureError as error:
            return str(error)
        row: dict[str, object] = {"preset": self.preset, "seed": self.seed}
        row |= {"file": file.as_posix(), "source": source.relative_to(self.clean).as_posix()}
        return row | (asdict(damage) if damage else {})
