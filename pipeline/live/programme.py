"""Encodes a camera once, for any number of outputs. Size and tracks stay as they began, whatever the camera does."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import av
from av.container import OutputContainer
from av.video.frame import PictureType
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from desnow.model.errors import DesnowError
from desnow.pipeline.audio import CONVERTED_AUDIO_HZ, AudioConverter
from desnow.pipeline.demuxing import VideoTraits
from desnow.pipeline.encoder import Encoding, add_video_stream
from desnow.pipeline.frames import Packet
from desnow.pipeline.live.receiver import Feed
from desnow.pipeline.live.timeline import TIME_BASE

KEY_FRAME_EVERY_S = 1  # a reader sees nothing until one comes
SPEECH_HZ = 16_000  # most cameras have no more, and at 48 kHz their sound would cost as much as their pictures

_AT_ONCE = {"g": "9999", "bf": "0", "forced-idr": "1"}
_X26X = _AT_ONCE | {"tune": "zerolatency", "crf": "20"}
_NVENC = _AT_ONCE | {"tune": "ull", "delay": "0", "zerolatency": "1"}
# The encoders that hold no frame back, and whose codecs RTSP, MPEG-TS and MP4 all carry.
LIVE_OPTIONS = {"libx264": _X26X, "libx265": _X26X, "h264_nvenc": _NVENC, "hevc_nvenc": _NVENC}


@dataclass(frozen=True)
class Shaping:
    """What is done to the cleaned pictures."""

    encoding: Encoding
    size: tuple[int, int] | None = None
    fps: float | None = None
    compare: bool = False
    threads: int = 0
    """For the encoder; 0 leaves it the choice."""

    def check(self) -> None:
        """Fail now, and not when the first picture comes."""
        if self.codec not in LIVE_OPTIONS:
            raise DesnowError(f"the codec of a live stream is one of {', '.join(LIVE_OPTIONS)}")
        Programme(av.VideoFrame(256, 256, "yuv420p"), Feed(Fraction(25), None, 0, 0), self)

    @property
    def codec(self) -> str:
        return (self.encoding.codec or "libx264").lower()


class Programme:
    def __init__(self, first: av.VideoFrame, feed: Feed, shaping: Shaping) -> None:
        width, height = shaping.size or (first.width, first.height)
        self._size, self._reformatter = (width + width % 2, height + height % 2), VideoReformatter()
        self._colorspace = Colorspace.ITU709 if first.format.is_rgb else first.colorspace
        # Nothing is written to it. Outputs copy their streams from its own, and it asks for headers that they can use.
        self._templates = av.open(io.BytesIO(), "w", "matroska")
        fps = min(feed.fps, Fraction(shaping.fps or feed.fps).limit_denominator(1001))
        aspect = None if shaping.size else feed.sample_aspect_ratio
        traits = VideoTraits(self._reformatted(first), fps, TIME_BASE, aspect)
        encoding = Encoding(shaping.codec, shaping.encoding.preset, shaping.encoding.crf)
        options = LIVE_OPTIONS[shaping.codec] | {"threads": str(shaping.threads)}
        self._video = add_video_stream(self._templates, traits, self._size, encoding, options)
        self._audio = None
        if feed.audio_channels:
            rate = SPEECH_HZ if 0 < feed.audio_hz <= SPEECH_HZ else CONVERTED_AUDIO_HZ
            layout = "stereo" if feed.audio_channels > 1 else "mono"
            self._audio = AudioConverter(self._templates.add_stream("aac", rate, {"aac_coder": "fast"}, layout=layout))
        self._templates.start_encoding()
        self._key_due_s, self._last_sound_pts = 0.0, -1

    def start(self, container: OutputContainer) -> None:
        """Give an output these tracks, and write its header."""
        # Packets leave at once, and video never waits for sound that has stopped.
        container.container_options.update(max_interleave_delta="1", flush_packets="1", max_delay="0")
        for template in self._templates.streams:
            container.add_stream_from_template(template, opaque=True)
        container.start_encoding()

    def encode_picture(self, video: av.VideoFrame, is_awaited: bool) -> Iterator[tuple[int, Packet]]:
        """Each packet comes with the number of its track. `is_awaited`: an output is waiting for a key frame."""
        time_s, video = video.time or 0, self._reformatted(video)
        is_key = is_awaited or time_s >= self._key_due_s
        if is_key:
            self._key_due_s = time_s + 0.99 * KEY_FRAME_EVERY_S
        video.pict_type = PictureType.I if is_key else PictureType.NONE
        return ((0, packet) for packet in self._video.encode(video))

    def encode_sound(self, sound: av.AudioFrame) -> Iterator[tuple[int, Packet]]:
        for packet in self._audio.encode(sound) if self._audio else ():
            if packet.pts is not None and packet.pts > self._last_sound_pts:  # the encoder's lead-in lies before zero
                self._last_sound_pts = packet.pts
                yield 1, packet

    def _reformatted(self, video: av.VideoFrame) -> av.VideoFrame:
        """8-bit 4:2:0 in limited range is what every player and detector takes."""
        if video.color_range == ColorRange.UNSPECIFIED and video.format.name == "yuv420p":
            video.color_range = ColorRange.MPEG
        return self._reformatter.reformat(
            video,
            *self._size,
            "yuv420p",
            dst_colorspace=self._colorspace if video.format.is_rgb else None,
            interpolation="AREA",
            dst_color_range=ColorRange.MPEG,
        )
