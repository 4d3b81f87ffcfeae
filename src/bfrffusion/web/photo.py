"""One photo: what is asked for it, how far the work is, and its latest result."""

from dataclasses import dataclass
from typing import Any, Literal

from bfrffusion.media.picture import Picture
from bfrffusion.pipeline.plan import PlannedFace
from bfrffusion.pipeline.result import Result
from bfrffusion.web.edits import Edit

State = Literal["waiting", "working", "done", "stopped", "failed"]


@dataclass(frozen=True, eq=False)
class Version:
    """The slow work for one edit. Its result is not blended yet."""

    number: int
    edit: Edit
    result: Result
    faces: dict[str, PlannedFace]
    """By the keys that edits use, in the order of `result.faces`."""
    has_fidelity: bool
    """Whether its model heeds that setting."""

    def strengths(self, edit: Edit) -> list[float]:
        return [edit.strength_of(key) for key in self.faces]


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
    """The stage that the work is in, or why it failed."""
    progress: float = 0
    revision: int = 0
    """Grows whenever the photo may look different."""

    @property
    def is_busy(self) -> bool:
        return self.state in ("waiting", "working")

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
        is_done = self.version and self.version.edit.slow_part() == self.edit.slow_part()
        self.enter("done" if is_done else "waiting")

    def stop(self) -> None:
        if self.is_busy:
            self.enter("stopped")

    def enter(self, state: State, message: str = "") -> None:
        """Work in progress ends when it sees that the state is no longer "working"."""
        self.state, self.message, self.progress = state, message, 0

    def memory(self, edit: Edit | None = None) -> int:
        """Roughly the bytes that it takes, or would take with this edit."""
        edit, picture = edit or self.edit, self.picture
        own = picture.pixels.nbytes + (0 if picture.alpha is None else picture.alpha.nbytes)
        result = self.version.result if self.version else None
        scale = edit.scale or 1
        if result and not edit.scale and self.version and not self.version.edit.scale:
            scale = round(result.background.size[0] / picture.size[0])
        crops = sum(f.original.nbytes + f.output.nbytes for f in result.faces) if result else 0
        encoded = len(picture.encoded) if isinstance(picture.encoded, bytes) else 0
        return own * (1 + (scale**2 if scale > 1 else 0)) + crops + encoded

    def described(self) -> dict[str, Any]:
        version = self.version
        return {
            "id": self.id,
            "name": self.name,
            "size": self.picture.size,
            "state": self.state,
            "message": self.message,
            "progress": self.progress,
            "revision": self.revision,
            "edit": self.edit.model_dump(),
            "result": version
            and {
                "number": version.number,
                "size": version.result.background.size,
                "faces": [{"key": key, "box": face.box} for key, face in version.faces.items()],
                "has_fidelity": version.has_fidelity,
                "notices": list(version.result.notices),
            },
        }
