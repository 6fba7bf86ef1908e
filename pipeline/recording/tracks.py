"""Carries the tracks that are not footage, such as audio, subtitles, telemetry and cover art, to the output."""

import re
from fractions import Fraction
from typing import Any

import av
from av.container import OutputContainer
from av.stream import AttachmentStream, Discard, Disposition, Stream

from desnow.pipeline.audio import CONVERTED_AUDIO_HZ, AudioConverter
from desnow.pipeline.clock import RisingClock, fraction
from desnow.pipeline.containers import holds_codec, holds_copy
from desnow.pipeline.frames import Packet
from desnow.pipeline.recording.extras import Extras

COVER_TYPES = {"mjpeg": "jpeg", "png": "png"}
GAP_S, LONGEST_SILENCE_S = Fraction(1, 25), 3600
SILENCE = {"pcm_alaw": 0xD5, "pcm_mulaw": 0xFF, "pcm_u8": 0x80}
MATROSKA = "matroska"
PLAIN_STYLE = b"[V4+ Styles]\nFormat: Name, Fontname, Fontsize, PrimaryColour\nStyle: Default,Arial,16,&Hffffff\n"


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


class KeptElsewhere(Track):
    """The output has it already, as a tag, a chapter list or an attachment."""

    def notes(self) -> list[str]:
        return []


class SavedTrack(Track):
    def __init__(self, source: Stream, extras: Extras) -> None:
        super().__init__(source)
        self._extras, self._member, self._is_empty = extras, f"track{source.index}", True
        if isinstance(source, AttachmentStream):
            self._is_empty = False
            extras.append(f"{self._member}.bin", source.data)

    def write(self, packet: Packet) -> None:
        if self._is_empty:
            self._extras.append(f"{self._member}.csv", b"start_s,duration_s,bytes\n")
        start_s, duration_s = (float((ticks or 0) * packet.time_base) for ticks in (packet.pts, packet.duration))
        self._extras.append(f"{self._member}.csv", f"{start_s:.6f},{duration_s:.6f},{packet.size}\n".encode())
        self._extras.append(f"{self._member}.bin", bytes(packet))
        self._is_empty = False

    def notes(self) -> list[str]:
        return [] if self._is_empty else [f"{self._name} does not fit the output, and was saved in {self._extras.name}"]


class CopiedTrack(Track):
    def __init__(self, source: Stream, stream: Stream, container: OutputContainer, origin_s: Fraction) -> None:
        super().__init__(source)
        self._container, self._stream = container, stream
        stream.metadata.update(source.metadata)
        stream.disposition = source.disposition
        time_base = fraction(source.time_base or 1)
        self._clock, self._origin = RisingClock(time_base, origin_s), round(origin_s / time_base)
        name = container.format.name
        self._may_overlap = source.type == "subtitle" and name == MATROSKA
        self._has_edit_list, self._refused, self._closed_s = name in ("mp4", "mov"), 0, Fraction(0)
        codec = source.codec_context.name if source.type == "audio" and source.codec_context else ""
        # These play their samples end to end, whatever their times.
        self._is_gapless = bool(codec) and (name == "avi" or (self._has_edit_list and codec.startswith("pcm_")))
        is_same_pcm = codec.startswith("pcm_") and stream.codec_context and stream.codec_context.name == codec
        self._silence = SILENCE.get(codec, 0) if is_same_pcm else None

    def write(self, packet: Packet) -> None:
        if packet.is_discard and not self._has_edit_list and (packet.pts or 0) < -2 * (packet.duration or 0):
            return  # it was cut away; a decoder needs only the last of such packets
        if self._may_overlap and packet.pts is not None:
            packet.pts = packet.dts = packet.pts - self._origin
        else:
            before = self._clock.state
            packet.pts = packet.dts = start = self._clock.place(packet.pts, packet.duration or 0)
            if self._is_gapless and (before.last is not None or not self._has_edit_list):
                self._fill(before.expected, start, packet)
        try:
            self._mux(packet)
        except (av.InvalidDataError, av.ArgumentError, av.PatchWelcomeError):
            self._refused += 1

    def notes(self) -> list[str]:
        notes = [f"{self._name} lost damaged packets: {self._refused}"] * bool(self._refused)
        return notes + [f"{self._name} plays {float(self._closed_s):.1f} s early, as its gaps were closed"] * bool(
            self._closed_s
        )

    def _fill(self, start: int, end: int, like: Packet) -> None:
        gap_s = (end - start) * fraction(like.time_base)
        if gap_s > GAP_S and (self._silence is None or gap_s > LONGEST_SILENCE_S or not like.duration):
            self._closed_s += gap_s
        elif gap_s > GAP_S and like.duration and self._silence is not None:
            sound: Any = self._stream.codec_context
            sample_bytes = sound.layout.nb_channels * max(int(re.sub(r"\D", "", sound.name) or 8) // 8, 1)
            for tick in range(start, end, step := round(1 / fraction(like.time_base))):
                samples = round(min(step, end - tick) * like.time_base * sound.sample_rate)
                silence: Packet = av.Packet(bytes([self._silence]) * sample_bytes * samples)
                silence.pts, silence.dts, silence.duration = tick, tick, min(step, end - tick)
                silence.time_base = like.time_base
                self._mux(silence)

    def _mux(self, packet: Packet) -> None:
        packet.stream = self._stream
        self._container.mux(packet)


class CoverTrack(KeptElsewhere):
    def __init__(self, source: Stream, picture: Packet, container: OutputContainer) -> None:
        super().__init__(source)
        self._container, self._packet = container, av.Packet(bytes(picture))
        self._stream = container.add_stream_from_template(source, opaque=True)
        self._stream.disposition = Disposition.attached_pic

    def flush(self) -> None:
        packet = self._packet
        packet.stream, packet.time_base, packet.pts, packet.dts = self._stream, Fraction(1), 0, 0
        self._container.mux(packet)


class ConvertedTextTrack(CopiedTrack):
    """Between MP4's subtitles and SubRip: the same text, with or without its length before it."""

    def __init__(self, source: Stream, container: OutputContainer, origin_s: Fraction) -> None:
        self._held: Packet | None = None
        self._is_to_mp4 = container.format.name != MATROSKA
        stream = container.add_stream("mov_text") if self._is_to_mp4 else container.add_mux_stream("subrip")
        stream.time_base = source.time_base
        if self._is_to_mp4:
            encoder: Any = stream.codec_context
            encoder.subtitle_header, encoder.time_base = PLAIN_STYLE, source.time_base
        super().__init__(source, stream, container, origin_s)

    def _mux(self, packet: Packet) -> None:
        data = bytes(packet)
        if self._is_to_mp4:
            text = re.sub(rb"</?(?:[biu]|font[^>]*)>", b"", data)[: 2**16 - 1]
            data = len(text).to_bytes(2) + text
        elif not (data := data[2 : 2 + int.from_bytes(data[:2])]):
            return
        converted: Packet = av.Packet(data)
        converted.pts, converted.dts, converted.duration = packet.pts, packet.dts, packet.duration
        converted.time_base = packet.time_base
        if (
            self._is_to_mp4 and (last := self._held) is not None
        ):  # MP4 shows one line at a time, and would delay this one
            last.duration = min(last.duration or 0, (converted.pts or 0) - (last.pts or 0))
        self.flush()
        self._held = converted

    def flush(self) -> None:
        held, self._held = self._held, None
        if held is not None:
            super()._mux(held)

    def notes(self) -> list[str]:
        return [f"{self._name} was converted to plain {'mov_text' if self._is_to_mp4 else 'subrip'}"]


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
        return [
            f"{self._name} was converted to {self._converter.stream.codec_context.codec.canonical_name}{skipped}",
            *super().notes(),
        ]

    def _mux(self, packet: "Packet | None") -> None:
        try:
            frames = self._decoder.decode(packet)
        except av.FFmpegError:
            self._damaged_packets += 1
            return
        for frame in frames:
            self._container.mux(self._converter.encode(frame))


def is_cover(stream: Stream) -> bool:
    return bool(stream.disposition & Disposition.attached_pic)


def add_track(
    source: Stream, first: "Packet | None", container: OutputContainer, origin_s: Fraction, extras: Extras | None
) -> Track:
    """`first` is its first packet, if that has been read. `origin_s` is the source's time that becomes zero."""
    if track := _carried(source, first, container, origin_s):
        return track
    is_small = source.type in ("data", "subtitle", "attachment") or is_cover(source)
    return SavedTrack(source, extras) if is_small and extras else Track(source)


def _carried(source: Stream, first: "Packet | None", container: OutputContainer, origin_s: Fraction) -> Track | None:
    name = container.format.name
    codec = source.codec_context.codec.canonical_name if source.codec_context else None
    if is_cover(source):
        if first is None or codec not in COVER_TYPES or name not in ("mp4", MATROSKA):
            return None
        if name == "mp4":
            return CoverTrack(source, first, container)
        kind = COVER_TYPES[codec]
        container.add_attachment(source.metadata.get("filename", f"cover.{kind}"), f"image/{kind}", bytes(first))
        return KeptElsewhere(source)
    if source.type == "attachment" and name == MATROSKA and "filename" in source.metadata:
        assert isinstance(source, AttachmentStream)
        container.add_attachment(
            source.metadata["filename"], source.mimetype or "application/octet-stream", source.data
        )
        return KeptElsewhere(source)
    # MP4's reader offers its chapter list and its time code as tracks too. The muxer makes them again from the tags.
    if source.type == "data" and (source.discard == Discard.all or "timecode" in source.metadata):
        return KeptElsewhere(source)
    if source.type in ("audio", "subtitle", "data") and holds_copy(container, source):
        return CopiedTrack(source, container.add_stream_from_template(source, opaque=True), container, origin_s)
    if (codec, name) in (("mov_text", MATROSKA), ("subrip", "mp4"), ("subrip", "mov")):
        return ConvertedTextTrack(source, container, origin_s)
    audio_codec = "aac" if holds_codec(container, "aac") else container.default_audio_codec
    if isinstance(source, av.AudioStream) and codec and audio_codec != "none":
        decoder = source.codec_context
        if decoder.sample_rate and 0 < decoder.layout.nb_channels <= 8:
            return ConvertedAudioTrack(source, audio_codec, container, origin_s)
    return None
