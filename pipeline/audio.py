"""Encoding sound."""

import av
from av.stream import Stream

from desnow.pipeline.frames import Packet

CONVERTED_AUDIO_HZ = 48_000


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
