"""Carries the tracks that are not the video, such as audio and subtitles, to the output."""

import io
from fractions import Fraction

import av
from av.container import OutputContainer
from av.stream import Stream

from desnow.pipeline.clock import RisingClock
from desnow.pipeline.frames import Packet

CONVERTED_AUDIO_HZ = 48_000


class CopiedTrack:
    def __init__(self, source: Stream, container: OutputContainer) -> None:
        self._container = container
        self.stream = container.add_stream_from_template(source, opaque=True)
        self._clock = RisingClock(Fraction(source.time_base or 1)) if source.type == "audio" else None

    def write(self, packet: Packet) -> None:
        if self._clock:
            packet.pts = packet.dts = self._clock.place(packet.pts, packet.duration or 0)
        packet.stream = self.stream
        self._container.mux(packet)

    def flush(self) -> None:
        pass


class ConvertedAudioTrack:
    def __init__(self, source: av.AudioStream, container: OutputContainer, codec: str) -> None:
        self._container, self._decoder = container, source.codec_context
        rate = self._decoder.sample_rate
        rate = rate if rate in (av.Codec(codec, "w").audio_rates or [rate]) else CONVERTED_AUDIO_HZ
        stream = container.add_stream(codec, rate, layout=f"{self._decoder.layout.nb_channels}c")
        assert isinstance(stream, av.AudioStream)
        self.stream = stream
        self._clock = RisingClock(Fraction(source.time_base or 1))

    def write(self, packet: "Packet | None") -> None:
        if packet is not None:
            packet.pts = packet.dts = self._clock.place(packet.pts, packet.duration or 0)
        try:
            frames = self._decoder.decode(packet)
        except av.InvalidDataError:
            return  # a player would skip it too
        for frame in frames:
            self._container.mux(self.stream.encode(frame))

    def flush(self) -> None:
        self.write(None)
        self._container.mux(self.stream.encode(None))


Track = CopiedTrack | ConvertedAudioTrack


def add_track(source: Stream, container: OutputContainer) -> tuple[Track | None, str | None]:
    """The track that carries `source`, if the container can hold one, and a note if it is not an exact copy."""
    name = f"{source.type} track {source.index}"
    codec = "aac" if "aac" in container.supported_codecs else container.default_audio_codec
    track: Track
    if source.type in ("audio", "subtitle") and _fits(source, container.format.name):
        track, note = CopiedTrack(source, container), None
    elif isinstance(source, av.AudioStream) and source.codec_context is not None and codec != "none":
        track, note = ConvertedAudioTrack(source, container, codec), f"{name} was converted to {codec}"
    else:
        return None, f"{name} was left out"
    track.stream.metadata.update(source.metadata)
    track.stream.disposition = source.disposition
    return track, note


def _fits(source: Stream, format_name: str) -> bool:
    """Muxers' own lists of codecs are incomplete, so this tries one."""
    try:
        with av.open(io.BytesIO(), "w", format=format_name) as trial:
            trial.add_stream_from_template(source, opaque=True)
            trial.start_encoding()
    except (av.FFmpegError, ValueError):
        return False
    return True
