"""Carrying over everything of a video but its picture: sound, subtitles, chapters and tags."""

from contextlib import suppress
from typing import Any

import av
from av.container import InputContainer, OutputContainer
from av.filter import Graph
from av.stream import Stream

from bfrffusion.errors import PictureError
from bfrffusion.media.metadata import SOFTWARE

_IN_STEP_SECONDS = 0.002
# FFmpeg accepts any sound for these, and then fails or writes it as data that nothing plays.
_PROGRAM_SOUND = {"ac3", "dts", "mp1", "mp2", "mp3", "pcm_dvd", "pcm_s16be"}
_BROADCAST_SOUND = {"aac", "aac_latm", "ac3", "dts", "eac3", "mp2", "mp3", "opus", "s302m"}
_SOUND = {
    "mpeg": _PROGRAM_SOUND,
    "mpegts": _BROADCAST_SOUND | {"pcm_bluray", "truehd"},
    "vob": _PROGRAM_SOUND,
}
# FFmpeg lists these for Matroska, but cannot write them.
_REAL_AUDIO = {"atrac3", "cook", "ra_288", "sipr"}
# These begin with samples that a player must be told to skip.
_PRIMED = {"aac", "opus"}


class Tracks:
    """Copies packets where it can, and else decodes sound and stores it without further loss."""

    def __init__(
        self, reader: InputContainer, video: Stream, writer: OutputContainer, start: float | None
    ) -> None:
        """`start` is the time that becomes zero, if the container starts every track at once."""
        writer.metadata.update(reader.metadata | {"encoded_by": SOFTWARE})
        writer.set_chapters(reader.chapters())
        self.lost: list[str] = []
        self._made: dict[Stream | None, Stream] = {}
        self._decoded: dict[Stream | None, _DecodedSound] = {}
        self._latest: dict[Stream, int] = {}
        self._start = start or 0
        for stream in (stream for stream in reader.streams if stream is not video):
            if stream.type == "data":  # FFmpeg writes time codes and chapters anew, and no others
                if "timecode" not in stream.metadata and not reader.chapters():
                    self.lost.append("a data track")
            elif made := self._add(stream, writer, start):
                self._made[stream], made.disposition = made, stream.disposition
                made.metadata.update(stream.metadata)
            else:
                self.lost.append(f"one {stream.type} track")
        if any(map(_is_playable, reader.streams.audio)) and not writer.streams.audio:
            codec = next(filter(_is_playable, reader.streams.audio)).codec_context.codec
            raise PictureError(
                f"its sound ({codec.canonical_name}) does not fit that container;"
                " pass --format mkv."
            )

    def _add(self, stream: Stream, writer: OutputContainer, start: float | None) -> Stream | None:
        kind, copy = writer.format.name, True
        if isinstance(stream, av.AudioStream):
            if not _is_playable(stream):
                return None
            codec = stream.codec_context.codec.canonical_name
            begins = float((stream.start_time or 0) * stream.time_base)
            copy = codec in _SOUND.get(kind, {codec}) - _REAL_AUDIO
            copy &= start is None or (
                abs(begins - start) < _IN_STEP_SECONDS and codec not in _PRIMED
            )
        if copy:
            with suppress(ValueError):
                return writer.add_stream_from_template(stream, opaque=True)
        if isinstance(stream, av.AudioStream) and kind in ("avi", "matroska"):
            self._decoded[stream] = _DecodedSound(stream, writer, start)
            return self._decoded[stream].made
        return None

    def carried(self, packet: av.Packet[Any]) -> list[av.Packet[Any]]:
        if packet.stream in self._decoded:
            return self._decoded[packet.stream].encode(packet)
        if not packet.size or not (made := self._made.get(packet.stream)):
            return []
        if packet.dts is not None:
            if packet.dts < self._latest.get(made, packet.dts):  # two recordings overlap here
                return []
            self._latest[made] = packet.dts + (made.type == "audio")
            if made.container.format.name == "avi" and packet.pts is not None:
                shift = round(self._start / float(packet.time_base))
                packet.pts, packet.dts = packet.pts - shift, packet.dts - shift
        packet.stream = made
        return [packet]


def _is_playable(sound: av.AudioStream) -> bool:
    """Broadcasts announce tracks that they never send."""
    return bool(sound.codec_context and sound.codec_context.sample_rate)


class _DecodedSound:
    """With silence added or samples cut, so that each sample is heard at its time."""

    def __init__(
        self, source: av.AudioStream, writer: OutputContainer, start: float | None
    ) -> None:
        self._source, rate = source, source.codec_context.sample_rate
        codec = "flac" if writer.format.name == "matroska" else "pcm_s16le"
        made = writer.add_stream(codec, rate, layout=source.codec_context.layout)
        assert isinstance(made, av.AudioStream)
        if codec == "flac" and (given := source.codec_context.format) and given.name[:3] == "s32":
            made.codec_context.format = "s32"
        self.made, self._first = made, round((start or 0) * rate)
        timing = "async=1:min_hard_comp=0.01" + (
            "" if start is None else f":first_pts={self._first}"
        )
        self._graph = graph = Graph()
        steps = graph.add_abuffer(template=source), graph.add("aresample", timing)
        graph.link_nodes(*steps, graph.add("abuffersink")).configure()

    def encode(self, packet: av.Packet[Any]) -> list[av.Packet[Any]]:
        """An empty packet ends the track."""
        with suppress(av.InvalidDataError):  # a damaged stretch becomes silence
            for frame in self._source.decode(packet):
                self._graph.push(frame)
        if not packet.size:
            self._graph.push(None)
        packets: list[av.Packet[Any]] = []
        with suppress(av.BlockingIOError, av.EOFError):
            while isinstance(timed := self._graph.pull(), av.AudioFrame):
                timed.pts = (timed.pts or 0) - self._first
                packets += self.made.encode(timed)
        return packets if packet.size else packets + self.made.encode(None)
