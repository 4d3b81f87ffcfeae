"""Rewriting a video's frames, and copying the rest of it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from bfrffusion.errors import PictureError
from bfrffusion.media.formats import VIDEO_FORMATS
from bfrffusion.media.picture import Picture
from bfrffusion.media.video_codecs import ENCODERS
from bfrffusion.media.video_encoder import VideoEncoder
from bfrffusion.media.video_reading import Decoder, main_stream, opened, packets, survey
from bfrffusion.media.video_tracks import Tracks


def rewrite_video(
    source: Path,
    target: Path,
    suffix: str,
    change: Callable[[Picture], Picture],
    progress: Callable[[float], None],
) -> list[str]:
    """Pass each frame, upright, through `change`, into the container that `suffix` names.

    If it names none, that is the source's own. Gives what the result goes without.
    """
    with opened(source) as reader:
        suffix = suffix if suffix in VIDEO_FORMATS else _own_suffix(source, reader)
        kind = VIDEO_FORMATS.get(suffix, reader.format.name)
        if kind not in ENCODERS:
            raise PictureError(f"{kind.upper()} can be read but not written; pass --format mkv.")
        facts, video = survey(source), main_stream(reader)
        with av.open(str(target.absolute()), "w", kind, _options(suffix, reader)) as writer:
            decoder, encoder = Decoder(video), VideoEncoder(video, facts, writer)
            tracks = Tracks(reader, video, writer, encoder.new_start)
            waiting: list[av.Packet[Any]] = []  # the header needs the first frame's size
            for packet in packets(reader):
                frames = list(decoder.frames(packet)) if packet.stream is video else []
                with _explaining_refusals(kind):
                    waiting += tracks.carried(packet)
                    for frame in frames:
                        waiting += encoder.encode(frame, change)
                        progress(min(1, encoder.frames / facts.frames))
                    if encoder.frames:
                        writer.mux(waiting)
                        waiting.clear()
            with _explaining_refusals(kind):
                for frame in decoder.rest():
                    waiting += encoder.encode(frame, change)
                writer.mux(waiting + encoder.finish())
            return encoder.lost + tracks.lost + decoder.lost()


@contextmanager
def _explaining_refusals(kind: str) -> Iterator[None]:
    """So that a fault in writing is not blamed on the source."""
    try:
        yield
    except av.FFmpegError as error:
        if isinstance(error, OSError):
            raise
        other = "mov" if kind == "matroska" else "mkv"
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
