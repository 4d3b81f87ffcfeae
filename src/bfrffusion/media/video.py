"""Rewriting a video's frames, and copying the rest of it."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer, OutputContainer

from bfrffusion.errors import PictureError
from bfrffusion.media.formats import VIDEO_FORMATS
from bfrffusion.media.picture import Picture
from bfrffusion.media.video_checkpoint import Checkpoint, State
from bfrffusion.media.video_codecs import ENCODERS
from bfrffusion.media.video_encoder import VideoEncoder
from bfrffusion.media.video_reading import Decoder, Survey, main_stream, opened, packets, survey
from bfrffusion.media.video_tracks import Tracks
from bfrffusion.parallel import in_threads

Change = Callable[[Iterator[Picture]], Generator[tuple[Sequence[Picture], State]]]
"""Takes upright frames, and gives them back in batches, each with the state to go on from."""
_Packets = list[av.Packet[Any]]


def rewrite_video(
    source: Path,
    target: Path,
    suffix: str,
    change: Change,
    checkpoint: Checkpoint,
    progress: Callable[[int, int], None],
) -> list[str]:
    """Pass the frames that `checkpoint` lacks through `change`, into the container of `suffix`.

    If it names none, that is the source's own. `progress` is called with the frames that are done,
    and the number of all. Gives what the result goes without.
    """
    with opened(source) as reader:
        suffix = suffix if suffix in VIDEO_FORMATS else _own_suffix(source, reader)
        kind = VIDEO_FORMATS.get(suffix, reader.format.name)
        if kind not in ENCODERS:
            raise PictureError(f"{kind.upper()} can be read but not written; pass --format mkv.")
        facts = survey(source)
        with av.open(str(target.absolute()), "w", kind, _options(suffix, reader)) as writer:
            rewriter = _Rewriter(reader, facts, writer, checkpoint)
            progress(checkpoint.frames, facts.frames)
            rewriter.catch_up()
            batches = change(rewriter.pictures())
            with closing(batches), closing(in_threads(rewriter.write, batches, 1)) as written:
                for frames in written:
                    progress(frames, max(frames, facts.frames))
            return rewriter.finish()


class _Rewriter:
    """One thread may take `pictures` while another calls `write`."""

    def __init__(
        self, reader: InputContainer, facts: Survey, writer: OutputContainer, checkpoint: Checkpoint
    ) -> None:
        video, self._writer, self._checkpoint = main_stream(reader), writer, checkpoint
        self._decoder = Decoder(video)
        self._encoder = VideoEncoder(video, facts, writer, checkpoint)
        self._tracks = Tracks(reader, video, writer, self._encoder.new_start)
        self._others: _Packets = []
        self._frames = self._decoded(reader, video)
        self._unwritten = deque[tuple[av.VideoFrame, _Packets, np.ndarray]]()

    def catch_up(self) -> None:
        """Write again what an earlier run wrote."""
        checkpoint, encoder = self._checkpoint, self._encoder
        for number, (frame, others) in enumerate(islice(self._frames, checkpoint.frames)):
            with _explaining_refusals(self._writer):
                if number < checkpoint.encoded:
                    made = encoder.replay(frame)
                else:
                    before = encoder.converter.upright(frame)
                    made = encoder.encode(frame, before, checkpoint.picture(number, before))
                self._mux(others, made)

    def pictures(self) -> Iterator[Picture]:
        for frame, others in self._frames:
            pixels = self._encoder.converter.upright(frame)
            self._unwritten.append((frame, others, pixels))
            yield Picture(pixels)

    def write(self, batch: tuple[Sequence[Picture], State]) -> int:
        """What became of the next `pictures`. Gives the number of frames so far."""
        pictures, state = batch
        sources = [self._unwritten.popleft() for _ in pictures]
        pairs = [(old, new.pixels) for (*_, old), new in zip(sources, pictures, strict=True)]
        self._checkpoint.add_pictures(pairs, state)
        with _explaining_refusals(self._writer):
            for (frame, others, _), pair in zip(sources, pairs, strict=True):
                self._mux(others, self._encoder.encode(frame, *pair))
        return self._encoder.frames

    def finish(self) -> list[str]:
        with _explaining_refusals(self._writer):
            self._mux(self._others, self._encoder.finish())
        return self._encoder.lost + self._tracks.lost + self._decoder.lost()

    def _decoded(
        self, reader: InputContainer, video: av.VideoStream
    ) -> Iterator[tuple[av.VideoFrame, _Packets]]:
        """Each frame with the packets of other tracks that came before it."""
        for packet in packets(reader):
            if packet.stream is not video:
                self._others.append(packet)
                continue
            for frame in self._decoder.frames(packet):
                others, self._others = self._others, []
                yield frame, others
        yield from ((frame, []) for frame in self._decoder.rest())

    def _mux(self, others: _Packets, made: _Packets) -> None:
        self._writer.mux([new for old in others for new in self._tracks.carried(old)] + made)


@contextmanager
def _explaining_refusals(writer: OutputContainer) -> Iterator[None]:
    """So that a fault in writing is not blamed on the source."""
    try:
        yield
    except av.FFmpegError as error:
        if isinstance(error, OSError):
            raise
        other = "mov" if writer.format.name == "matroska" else "mkv"
        raise PictureError(
            f"that container cannot hold its frames or tracks ({error.strerror});"
            f" pass --format {other}."
        ) from error


def _own_suffix(source: Path, reader: InputContainer) -> str:
    """For the containers that share a reader; "" for any other."""
    with source.open("rb") as file:
        head = file.read(200)
    match reader.format.name.partition(",")[0]:
        case "mov":
            brand = reader.metadata.get("major_brand", "qt ")[:3]
            return {"qt ": ".mov", "3gp": ".3gp", "3g2": ".3g2"}.get(brand, ".mp4")
        case "matroska":
            return ".webm" if b"\x42\x82\x84webm" in head else ".mkv"  # the DocType element
        case "mpeg" if head.startswith(b"\0\0\1\xba") and head[4] >> 6 == 1:  # an MPEG-2 pack
            return ".vob"
        case "mpegts" if head[4::192] == b"GG":  # each packet follows a time stamp
            return ".m2ts"
    return ""


def _options(suffix: str, reader: InputContainer) -> dict[str, str]:
    if suffix in (".mts", ".m2ts"):  # or a camcorder's sound is not marked as sound
        return {"mpegts_m2ts_mode": "1"}
    # Phones keep the place and the camera in tags of their own, which displace the usual kind.
    phones = any(key.startswith("com.") for key in reader.metadata)
    return (
        {"movflags": "use_metadata_tags"}
        if phones and VIDEO_FORMATS.get(suffix) in ("mp4", "mov")
        else {}
    )
