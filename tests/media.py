"""Makes and reads the tests' pictures and files."""

import subprocess
import sys
from contextlib import ExitStack
from fractions import Fraction
from typing import NamedTuple

import cv2
import numpy as np

from desnow.model.planes import Planes, stack
from desnow.model.simulator.shots import Shot, SnowMaker


class Pair(NamedTuple):
    snowy: Planes
    clean: Planes


def scene(width=320, height=192, seed=0):
    """Soft texture with hard-edged boxes on it."""
    rng = np.random.default_rng(seed)
    luma = 90 + sum(cv2.resize(rng.normal(0, spread, (n, n)), (width, height)) for n, spread in ((4, 30), (24, 8)))
    for left, top in rng.integers(0, (width, height), (12, 2)):
        luma[top : top + 24, left : left + 32] = rng.uniform(30, 190)
    chroma = [cv2.resize(rng.normal(128, 20, (4, 4)), (width // 2, height // 2)) for _ in "uv"]
    return Planes(np.clip(luma, 16, 235), np.stack(chroma)).rounded()


def add_snow(clean, fps=30, seed=0, **shot):
    make_snow = SnowMaker(Shot(**{"intensity": "heavy", "view_degrees": 18, "seed": seed, **shot}), fps)
    return stack([make_snow(clean.at(time)).rounded() for time in range(len(clean.luma))])


def snowy_pair(width=320, height=192, frames=20, seed=0):
    clean = stack([scene(width, height, seed)] * frames)
    return Pair(add_snow(clean, seed=seed), clean)


def to_bgr(clip):
    width = clip.luma.shape[-1]
    packed = (np.vstack([luma, chroma.reshape(-1, width)]) for luma, chroma in zip(*clip, strict=True))
    return [cv2.cvtColor(picture, cv2.COLOR_YUV2BGR_I420) for picture in packed]


def play(session, pictures):
    """All are queued before any is awaited, as in the pipeline."""
    queued = [session.infer(session.tile(picture), number == 0) for number, picture in enumerate(pictures)]
    return [session.stitch(*both) for both in zip(pictures, queued, strict=True)]


def psnr(a, b):
    return 10 * np.log10(255**2 / max(np.square(np.asarray(a, float) - b).mean(), 1e-10))


def write_video(
    path,
    clip,
    *,
    codec=None,
    pixels="yuv420p",
    size=None,
    times_ms=None,
    audio=None,
    audio_hz=48000,
    audio_share=1,
    rotation=0,
    chapters=(),
    loops=1,
    options=None,
    **tags,
):
    """`tags` are set on the encoder. Without `codec`, the file is Y4M or H.264, by its name."""
    import av

    from desnow.pipeline.clips import video_frame

    codec = codec or ("wrapped_avframe" if path.suffix.lower() == ".y4m" else "libx264")
    width, height = size or clip.luma.shape[:0:-1]
    count = len(clip.luma) * loops
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(f"file:{path}", "w") as container:
        defaults = {"crf": "12", "preset": "veryfast"} if codec == "libx264" else {}
        video = container.add_stream(codec, 25, defaults | (options or {}))
        encoder = video.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = width, height, pixels
        encoder.time_base = Fraction(1, 1000 if times_ms else 25)
        for name, value in tags.items():
            setattr(encoder, name, value)
        container.set_chapters(list(chapters))
        if rotation:
            video.set_display_rotation(rotation)
        if audio:
            _write_tone(container, audio, audio_hz, seconds=audio_share * count / 25)
        for number in range(count):
            frame = video_frame(clip.at(number % len(clip.luma)), times_ms[number] if times_ms else number)
            frame.time_base = encoder.time_base
            container.mux(video.encode(frame.reformat(width, height, pixels)))
        container.mux(video.encode(None))
    return path


def _write_tone(container, codec, rate, seconds):
    import av

    stream = container.add_stream(codec, rate, layout="mono")
    stream.metadata["language"] = "swe"
    tone = 8000 * np.sin(2 * np.pi * 440 * np.arange(int(seconds * rate)) / rate)
    for start in range(0, len(tone), 1024):
        frame = av.AudioFrame.from_ndarray(tone[None, start : start + 1024].astype(np.int16), "s16", "mono")
        frame.sample_rate, frame.pts, frame.time_base = rate, start, Fraction(1, rate)
        container.mux(stream.encode(frame))
    container.mux(stream.encode(None))


def decode(path, kind="video"):
    import av

    with av.open(f"file:{path}") as container:
        return list(container.decode(**{kind: 0}))


def times(path):
    return [frame.pts * frame.time_base for frame in decode(path)]


def packets_of(path, kind):
    import av

    with av.open(path) as container:
        return [(p.pts * p.time_base, bytes(p)) for p in container.demux(getattr(container.streams, kind)[0]) if p.size]


def remux(sources, target, extend=lambda container: None):
    """All the sources' tracks in one file. `extend` can add more, and return a function that writes their packets."""
    import av

    with ExitStack() as files:
        output, packets = files.enter_context(av.open(target, "w")), []
        for source in (files.enter_context(av.open(path)) for path in sources):
            streams = [output.add_stream_from_template(stream, opaque=True) for stream in source.streams]
            packets += [(packet, streams[packet.stream_index]) for packet in source.demux() if packet.size]
        write_more = extend(output)
        if write_more:
            write_more()
        for packet, stream in sorted(packets, key=lambda both: both[0].dts * both[0].time_base):
            packet.stream = stream
            output.mux(packet)
    return target


def read(path):
    from desnow.pipeline.clips import read_clip

    return read_clip(path, 10_000)


def command(*arguments):
    return [sys.executable, "-m", "desnow", *map(str, arguments)]


def run(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, text=True, timeout=300, **options)
