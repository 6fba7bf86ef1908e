"""Carries the tracks that are not the video, such as audio and subtitles, to the output."""

from fractions import Fraction

import av
from av.container import OutputContainer
from av.stream import Stream

from desnow.pipeline.clock import RisingClock
from desnow.pipeline.containers import holds_codec, holds_copy
from desnow.pipeline.frames import Packet

CONVERTED_AUDIO_HZ = 48_000


class Track:
    """A track that is left out. Its subclasses carry theirs."""

    def __init__(self, source: Stream) -> None:
        self._name = f"{source.type} track {source.index}"

    def write(self, packet: Packet) -> None:
        pass

    def flush(self) -> None:
        pass

    def notes(self) -> list[str]:
        return [f"{self._name} was left out"]


class CopiedTrack(Track):
    def __init__(self, source: Stream, stream: Stream, container: OutputContainer, origin_s: Fraction) -> None:
        super().__init__(source)
        self._container, self._stream = container, stream
        stream.metadata.update(source.metadata)
        stream.disposition = source.disposition
        # Subtitles may share a time, so theirs are left alone.
        self._clock = RisingClock(Fraction(source.time_base or 1), origin_s) if source.type == "audio" else None

    def write(self, packet: Packet) -> None:
        if self._clock:
            packet.pts = packet.dts = self._clock.place(packet.pts, packet.duration or 0)
        self._mux(packet)

    def notes(self) -> list[str]:
        return []

    def _mux(self, packet: Packet) -> None:
        packet.stream = self._stream
        self._container.mux(packet)


class AudioConverter:
    """Encodes sound of any format, layout and rate."""

    def __init__(self, stream: Stream) -> None:
        assert isinstance(stream, av.AudioStream)
        self.stream = stream
        self._resamplers: dict[tuple[str, str, int], av.AudioResampler] = {}

    def encode(self, frame: av.AudioFrame) -> list[Packet]:
        # Broadcasts change their channels mid-file, and a resampler takes only the kind that it first saw.
        kind, encoder = (frame.format.name, frame.layout.name, frame.sample_rate), self.stream.codec_context
        if kind not in self._resamplers:
            self._resamplers[kind] = av.AudioResampler(encoder.format, encoder.layout, encoder.sample_rate)
        return [packet for part in self._resamplers[kind].resample(frame) for packet in self.stream.encode(part)]


class ConvertedAudioTrack(CopiedTrack):
    def __init__(self, source: av.AudioStream, codec: str, container: OutputContainer, origin_s: Fraction) -> None:
        self._decoder, rate = source.codec_context, source.codec_context.sample_rate
        rate = rate if rate in (av.Codec(codec, "w").audio_rates or [rate]) else CONVERTED_AUDIO_HZ
        stream = container.add_stream(codec, rate, layout=f"{self._decoder.layout.nb_channels}c")
        super().__init__(source, stream, container, origin_s)
        self._converter = AudioConverter(stream)
        self._damaged_packets = 0

    def flush(self) -> None:
        self._mux(None)
        self._container.mux(self._converter.stream.encode(None))

    def notes(self) -> list[str]:
        skipped = f", less {self._damaged_packets} damaged packets" if self._damaged_packets else ""
        return [f"{self._name} was converted to {self._converter.stream.codec_context.codec.canonical_name}{skipped}"]

    def _mux(self, packet: "Packet | None") -> None:
        try:
            frames = self._decoder.decode(packet)
        except av.FFmpegError:
            self._damaged_packets += 1
            return
        for frame in frames:
            self._container.mux(self._converter.encode(frame))


def add_track(source: Stream, container: OutputContainer, origin_s: Fraction) -> Track:
    """`origin_s` is the source's time that becomes zero."""
    if source.type in ("audio", "subtitle") and holds_copy(container, source):
        return CopiedTrack(source, container.add_stream_from_template(source, opaque=True), container, origin_s)
    codec = "aac" if holds_codec(container, "aac") else container.default_audio_codec
    if (
        isinstance(source, av.AudioStream)
        and source.codec_context
        and source.codec_context.sample_rate
        and codec != "none"
    ):
        return ConvertedAudioTrack(source, codec, container, origin_s)
    return Track(source)
