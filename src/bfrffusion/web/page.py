"""What the page shows, and what its controls do."""

from pathlib import Path
from typing import Any

import gradio as gr

from bfrffusion.pipeline.restorer import Restorer
from bfrffusion.web.album import MOST_PHOTOS, Album

_INTRODUCTION = """# bfrffusion
Restores the faces in old, small or blurred photos. Restored detail is invented: it is no evidence
of who someone is. Your photos are deleted from the server when you close this page."""

_SWEEP = 300, 3600  # seconds between sweeps, and the age of an upload that nobody came for

Updates = dict[Any, Any]


class Page:
    def __init__(self, restorer: Restorer, folder: Path) -> None:
        self._restorer, self._folder = restorer, folder
        self._albums: dict[str | None, Album] = {}
        with gr.Blocks(
            title="bfrffusion", analytics_enabled=False, fill_width=True, delete_cache=_SWEEP
        ) as self.blocks:
            self._lay_out()
            self._connect()

    def _lay_out(self) -> None:
        gr.Markdown(_INTRODUCTION)
        with gr.Row():
            with gr.Column(scale=1):
                label = f"Photos (up to {MOST_PHOTOS})"
                self.uploads = gr.File(label=label, file_count="multiple", height=170)
                # A text box, since names of files must never be read as Markdown.
                self.notices = gr.Textbox(label="Notices", interactive=False, visible=False)
                self.photo = gr.Radio(label="Show", visible=False)
                self.strength = gr.Slider(0, 1, 1, step=0.05, label="Strength")
                self.downloads = gr.File(label="Download", interactive=False, elem_id="downloads")
            with gr.Column(scale=3):
                self.slider = gr.ImageSlider(
                    label="Before and after",
                    interactive=False,
                    buttons=["fullscreen"],
                    max_height=560,
                    elem_id="slider",
                )
                gr.Markdown("Each face, before and after. Click one to see it close up.")
                self.faces = gr.Gallery(
                    show_label=False,
                    interactive=False,
                    object_fit="contain",
                    buttons=["fullscreen"],
                    elem_id="faces",
                )

    def _connect(self) -> None:
        views, shown = [self.slider, self.faces], [self.photo, self.strength]
        restored = [self.uploads, self.notices, self.photo, self.downloads]
        # One queue for an album's files, since each call replaces those of the one before.
        files: dict[str, Any] = {"concurrency_id": "files", "api_visibility": "private"}
        restore = self.uploads.upload(
            self._restore, self.uploads, restored, api_visibility="private"
        )
        weaken = self.strength.change(
            lambda: None, None, self.downloads, trigger_mode="always_last", **files
        )
        for event in (restore, weaken):
            event.then(self._show, shown, views, trigger_mode="always_last", **files).then(
                self._offer, self.strength, self.downloads, trigger_mode="always_last", **files
            )
        self.photo.input(self._show, shown, views, trigger_mode="always_last", **files)
        self.blocks.unload(self._forget)

    def _restore(
        self,
        uploads: list[str] | None,
        request: gr.Request,
        progress: gr.Progress = gr.Progress(),  # noqa: B008 (gradio finds it by its default)
    ) -> Updates:
        album = self._albums[request.session_hash] = Album(self._folder)
        album.restore([Path(file) for file in uploads or []], self._restorer, progress)
        names = list(album.results)
        return {
            self.uploads: None,
            self.downloads: None,
            self.notices: gr.update(value="\n".join(album.notices), visible=bool(album.notices)),
            self.photo: gr.update(
                choices=names, value=next(iter(names), None), visible=len(names) > 1
            ),
        }

    def _show(self, name: str | None, strength: float, request: gr.Request) -> Updates:
        album = self._albums.get(request.session_hash)
        if album is None or name is None or name not in album.results:
            return {self.slider: None, self.faces: None}
        views = album.views(name, strength)
        return {self.slider: (views.before, views.after), self.faces: views.faces}

    def _offer(self, strength: float, request: gr.Request) -> list[str] | None:
        album = self._albums.get(request.session_hash)
        return list(map(str, album.downloads(strength))) if album and album.results else None

    def _forget(self, request: gr.Request) -> None:
        self._albums.pop(request.session_hash, None)
