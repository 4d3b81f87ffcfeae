"""The files in which photo programs keep a picture's dates, people and edits, beside it."""

import json
import re
from collections.abc import Iterable
from contextlib import closing, suppress
from filecmp import cmp
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bfrffusion.errors import UsageError
from bfrffusion.files import folded, identity, sha256_of
from bfrffusion.jobs.ledger import Entry, Origin
from bfrffusion.jobs.names import Task
from bfrffusion.jobs.outputs import Outputs
from bfrffusion.media import exif
from bfrffusion.media.formats import CAMERA_RAW
from bfrffusion.media.opening import stored_size
from bfrffusion.media.reading import read_frames
from bfrffusion.media.xmp import freshened

_ENDINGS = ".xmp", ".json", ".aae", ".supplemental-metadata.json"  # the last is Google Takeout's
_ORIENTATION = re.compile(rb"""(tiff:Orientation\s*(?:=\s*["']|>)\s*)([1-8])""")
_SIDES = {
    f"{kind}{side}": axis
    for kind in ("", "image", "exifimage")
    for axis, side in enumerate(["width", "height"])
}


class Sidecar(NamedTuple):
    source: Path
    name: Path
    """Within the output folder."""


def sidecars_of(tasks: Iterable[Task]) -> dict[Task, list[Sidecar]]:
    """A sidecar that several files could own, such as a Live Photo's, goes with the picture."""
    found, taken = dict[Task, list[Sidecar]](), set[Path | str]()
    candidates = cache(_candidates)
    for task in sorted(tasks, key=lambda t: (t.input.suffix.lower() in CAMERA_RAW, t.is_video)):
        bases = {task.input.stem: task.name.stem, task.input.name: task.name.name}
        for old, new in bases.items():
            for ending in _ENDINGS:
                if source := candidates(task.input.parent).get(folded(Path(old + ending))):
                    name = task.name.with_name(new + source.name[-len(ending) :])
                    if folded(name) in taken:  # two results may differ by their extensions alone
                        name = task.name.with_name(task.name.name + source.name[-len(ending) :])
                    if not taken & {source, folded(name)}:
                        taken |= {source, folded(name)}
                        found.setdefault(task, []).append(Sidecar(source, name))
    return found


def _candidates(folder: Path) -> dict[str, Path]:
    files = (file for file in folder.glob("*") if file.name.lower().endswith(_ENDINGS))
    return {folded(Path(file.name)): file for file in files if file.is_file()}


def copy_sidecar(sidecar: Sidecar, task: Task, outputs: Outputs) -> list[str]:
    """Gives any notices. An earlier copy follows its source, unless someone has edited it."""
    name, result = sidecar.name, outputs.folder / task.name
    if identity(outputs.folder / name) == identity(sidecar.source):  # that one is the input's
        name = task.name.with_name(task.name.name + name.suffix)
    path, origin = outputs.folder / name, Origin(sha256_of(sidecar.source), sha256_of(result))
    if (earlier := outputs.ledger.find(name)) and earlier.origin == origin:
        return []
    content, notices = _updated(sidecar.source, task, result)
    if earlier or (path.is_file() and path.read_bytes() == content):
        path.unlink()
    try:
        outputs.done(name, origin)
    except UsageError:
        return [f"{path} differs from {sidecar.source}, and stays as it is."]
    with outputs.writing(name, Entry(origin), sidecar.source) as partial:
        partial.write_bytes(content)
    return notices


def _updated(sidecar: Path, task: Task, result: Path) -> tuple[bytes, list[str]]:
    """The sidecar as it holds for the result, and any notice."""
    source, content, orientation, size = task.input, sidecar.read_bytes(), 1, None
    if not task.is_video and not cmp(source, result, shallow=False):
        with closing(read_frames(source)) as frames:
            before = next(frames)
        orientation, now = before.metadata.orientation, stored_size(result)
        size = now if now != before.size or orientation != 1 else None
    kind, notices = sidecar.suffix.lower(), []
    if kind == ".xmp" and size:
        content = _updated_xmp(content, orientation)
    elif kind == ".json":
        with suppress(ValueError):  # what cannot be understood is kept as it is
            record = json.loads(content)
            if (after := _updated_json(record, source.name, result.name, size)) != record:
                content = json.dumps(after, ensure_ascii=False, indent=2).encode()
    elif kind == ".aae" and size:
        notices = [f"{sidecar.name} has Apple's edits, whose crop was made for the input's size."]
    return content, notices


def _updated_xmp(packet: bytes, orientation: int) -> bytes:
    """A turn that someone gave the picture in the sidecar alone is still to be made."""
    probe = np.arange(4).reshape(2, 2)

    def turned(pixels: np.ndarray, code: int) -> list[list[int]]:
        mirror, turns = exif.UPRIGHT.get(code, (False, 0))
        return np.rot90(np.fliplr(pixels) if mirror else pixels, turns).tolist()

    def remaining(found: re.Match[bytes]) -> bytes:
        now, wanted = np.array(turned(probe, orientation)), turned(probe, int(found[2]))
        code = next(code for code in range(1, 9) if turned(now, code) == wanted)
        return b"%s%d" % (found[1], code)

    # `freshened` drops the tag, so it passes under another name.
    hidden = _ORIENTATION.sub(remaining, packet).replace(b"tiff:Orientation", b"tiff:Remaining")
    return freshened(hidden, orientation).replace(b"tiff:Remaining", b"tiff:Orientation")


def _updated_json(record: Any, old: str, new: str, size: tuple[int, int] | None) -> Any:
    """Google's files hold one record, and ExifTool's a list of them."""
    if isinstance(record, list):
        return [_updated_json(each, old, new, size) for each in record]
    if not isinstance(record, dict):
        return record
    fields = {}
    for key, value in record.items():
        tag = key.rpartition(":")[2].lower()
        if size and tag in _SIDES:
            fields[key] = type(value)(size[_SIDES[tag]]) if isinstance(value, int | str) else value
        elif not (size and tag in ("orientation", "imagesize", "megapixels")):
            fields[key] = new if value == old else value
    return fields
