"""One photo: what is asked for it, how far the work is, and its latest result."""

from dataclasses import dataclass
from typing import Any, Literal

from bfrffusion.media.picture import Picture
from bfrffusion.pipeline.background import default_scale
from bfrffusion.web.edits import Edit
from bfrffusion.web.version import Version

State = Literal["waiting", "working", "done", "stopped", "failed"]


@dataclass(eq=False)
class Photo:
    id: str
    name: str
    modified: float
    picture: Picture
    edit: Edit
    version: Version | None = None
    state: State = "waiting"
    message: str = ""
    """What it waits for, or why it failed."""
    progress: float = 0
    revision: int = 0
    """Grows whenever the photo may look different."""

    @property
    def is_busy(self) -> bool:
        return self.state in ("waiting", "working")

    @property
    def is_current(self) -> bool:
        """Whether its result lacks nothing of the edit but blending."""
        return self.version is not None and self.version.edit.slow_part() == self.edit.slow_part()

    def change(self, edit: Edit) -> None:
        is_slow, self.edit = edit.slow_part() != self.edit.slow_part(), edit
        self.revision += 1
        if is_slow:
            self.resume()

    def finish(self, version: Version) -> None:
        self.version = version
        self.revision += 1
        self.enter("done")

    def resume(self) -> None:
        self.enter("done" if self.is_current else "waiting")

    def stop(self) -> None:
        if self.is_busy:
            self.enter("stopped")

    def enter(self, state: State, message: str = "") -> None:
        """Work in progress ends when it sees that the state is no longer "working"."""
        self.state, self.message, self.progress = state, message, 0

    def memory(self, edit: Edit | None = None) -> int:
        """Roughly the bytes that it takes, or would take with this edit."""
        edit, picture, version = edit or self.edit, self.picture, self.version
        scale = edit.scale or default_scale(picture, gains_detail=True)
        if version and not (edit.scale or version.edit.scale):  # the pipeline chose
            scale = version.result.background.size[0] // picture.size[0]
        # Besides the input: an enlargement, and a repaired copy with its masks.
        copies = 1 + (scale**2 if scale > 1 else 0) + (2 if edit.repairs or edit.strokes else 0)
        planes = picture.pixels.nbytes + (0 if picture.alpha is None else picture.alpha.nbytes)
        faces = version.result.faces if version else []
        encoded = len(picture.encoded) if isinstance(picture.encoded, bytes) else 0
        return copies * planes + sum(f.original.nbytes + f.output.nbytes for f in faces) + encoded

    def described(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "name": self.name,
            "size": self.picture.size,
            "state": self.state,
            "message": self.message,
            "progress": self.progress,
            "revision": self.revision,
            "edit": self.edit.model_dump(),
            "result": self.version and self.version.described(),
        }
