"""Snow-free scenes for training: crops of footage, with camera motion, lying snow and nightfall added.

A scene is frames × size × size × 3 float32: Y in 8-bit levels, and U and V from neutral, all at full resolution.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from desnow.model.planes import NEUTRAL_CHROMA, Array, Planes
from desnow.model.training.chance import direction, log_uniform, smooth_field
from desnow.model.training.storms import SceneLight
from desnow.model.training.winter import add_winter

VIDEO_SHARE = 0.55
GLINTING_SHARE = 0.5


class SceneLibrary:
    """Footage held in memory. Each item is frames × rows × columns; a still has one frame."""

    def __init__(self, footage: Sequence[Planes]) -> None:
        self._all = footage
        self._videos = [item for item in footage if len(item.luma) > 1]
        # Long videos count for more, but must not crowd out short ones.
        weights = np.sqrt([len(video.luma) for video in self._videos])
        self._video_shares = weights / weights.sum()

    def scene(self, rng: np.random.Generator, frames: int, size: int, frame_step: int, winter_share: float) -> Array:
        if self._videos and rng.random() < VIDEO_SHARE:
            return self._filmed(rng, frames, size, frame_step)
        backdrop = self.patch(rng, 2 * size)
        if rng.random() < 0.3:
            _add_white_specks(backdrop, rng)
        if rng.random() < winter_share:
            add_winter(backdrop, rng)
        return _move_camera(backdrop, rng, frames, size, frame_step)

    def patch(self, rng: np.random.Generator, size: int) -> Array:
        """A square from any one frame."""
        item = self._all[int(rng.integers(len(self._all)))]
        return _cut(item.at(int(rng.integers(len(item.luma)))), _random_box(item, rng, size), size)

    def _filmed(self, rng: np.random.Generator, frames: int, size: int, frame_step: int) -> Array:
        video = self._videos[rng.choice(len(self._videos), p=self._video_shares)]
        last = len(video.luma) - 1
        # A short video is played forth and back.
        times = last - np.abs((rng.integers(2 * last) + frame_step * np.arange(frames)) % (2 * last) - last)

        def motion(box: tuple[int, int, int]) -> float:
            top, left, side = box
            glimpses = video.luma[times[::4], top : top + side : 4, left : left + side : 4]
            return float(glimpses.std(axis=0).mean())

        box = max((_random_box(video, rng, size) for _ in range(rng.integers(1, 6))), key=motion)
        return np.stack([_cut(video.at(time), box, size) for time in times])


def nightfall(scene: Array, rng: np.random.Generator, scene_light: SceneLight) -> None:
    """Darken a day scene in place, to pools of coloured light or to an infrared camera's grey."""
    size, glints = scene.shape[1], _glints(scene[..., 0], rng) if rng.random() < GLINTING_SHARE else 0
    pools = np.exp(smooth_field(rng, size, 3) * rng.uniform(0, 0.7))
    gain = np.minimum(log_uniform(rng, 0.25 if scene_light == "infrared" else 0.05, 0.8) * pools, 1)
    lit = gain * (np.maximum(scene[..., 0], 0) / 255) ** rng.uniform(1, 2.5)
    lit = np.minimum(lit + glints, 1)
    scene[..., 0] = rng.uniform(5, 28) + 225 * lit
    cast = rng.normal(0, 25, 2).astype(np.float32)
    scene[..., 1:] = (
        0 if scene_light == "infrared" else scene[..., 1:] * gain[..., None] + cast * (lit[..., None] + 0.1)
    )


def _glints(luma: Array, rng: np.random.Generator) -> Array:
    """The scene's own brightest specks, as lamps and reflectors with halos. They move as the scene does."""
    rows, radius = luma.reshape(-1, luma.shape[-1]), log_uniform(rng, 0.6, 2)
    peaks = cv2.GaussianBlur(rows, (0, 0), radius) - cv2.GaussianBlur(rows, (0, 0), 3 * radius)
    least = max(float(np.quantile(peaks[::5], 1 - log_uniform(rng, 0.003, 0.04))), 4)
    lamps = np.clip((peaks / least - 1) * rng.uniform(1, 4), 0, rng.uniform(0.4, 1))
    glints: Array = lamps + cv2.GaussianBlur(lamps, (0, 0), 2.5 * radius) * rng.uniform(0, 1.5)
    return glints.reshape(luma.shape)


def open_sky(scene: Array, rng: np.random.Generator) -> None:
    """Turn the lighter part of a scene into a bright sky, in place. Against it, flakes are dark."""
    luma = scene[..., 0]
    sky = np.clip((luma - np.quantile(luma[0], rng.uniform(0, 0.5))) / 20, 0, 1)
    luma += sky * (rng.uniform(165, 235) + (luma - luma.mean()) * rng.uniform(0, 0.2) - luma)
    scene[..., 1:] *= 1 - 0.8 * sky[..., None]


def regrade(scene: Array, rng: np.random.Generator) -> None:
    """Change exposure, contrast and colour in place, and let the exposure drift."""
    drift = np.cumsum(rng.normal(0, 0.008, len(scene))) * (rng.random() < 0.2)
    gain = (rng.uniform(0.55, 1.2) * (1 + drift)).astype(np.float32)[:, None, None]
    scene[..., 0] = (scene[..., 0] - 110) * gain + 110 + rng.uniform(-25, 25)
    cosine, sine = direction(rng) if rng.random() < 0.3 else (1, 0)
    scene[..., 1:] = scene[..., 1:] @ (np.array([[cosine, sine], [-sine, cosine]]) * rng.uniform(0.5, 1.5)).astype("f")


def to_planes(scene: Array) -> Planes:
    frames, size = scene.shape[:2]
    half = cv2.resize(scene.reshape(-1, size, 3), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    chroma = half.reshape(frames, size // 2, size // 2, 3)[..., 1:].transpose(0, 3, 1, 2)
    return Planes(np.clip(scene[..., 0], 0, 255), np.ascontiguousarray(chroma) + NEUTRAL_CHROMA)


def _random_box(item: Planes, rng: np.random.Generator, size: int) -> tuple[int, int, int]:
    """Top, left and side, all even, of a square that will be scaled to `size`."""
    rows, columns = item.luma.shape[1:]
    side = min(int(size * log_uniform(rng, 0.9, 2.4)), rows, columns) // 2
    return 2 * int(rng.integers(rows // 2 - side + 1)), 2 * int(rng.integers(columns // 2 - side + 1)), 2 * side


def _cut(picture: Planes, box: tuple[int, int, int], size: int) -> Array:
    top, left, side = box
    luma = picture.luma[top : top + side, left : left + side]
    chroma = picture.chroma[:, top // 2 : (top + side) // 2, left // 2 : (left + side) // 2]
    scaled = [cv2.resize(luma, (size, size), interpolation=cv2.INTER_AREA)]
    scaled += [cv2.resize(plane, (size, size)) for plane in chroma]
    return cv2.merge(scaled) - np.array([0, NEUTRAL_CHROMA, NEUTRAL_CHROMA], np.float32)


def _add_white_specks(backdrop: Array, rng: np.random.Generator) -> None:
    """White specks and clumps that belong to the scene, so that whiteness alone never marks a flake."""
    size = len(backdrop)
    clumps = smooth_field(rng, size, int(size / log_uniform(rng, 2, 10))) + smooth_field(rng, size, 6) / 2
    cover = np.clip((clumps - rng.uniform(0.8, 2.2)) * rng.uniform(1, 4), 0, 1)[..., None]
    backdrop += cover * (np.array([rng.uniform(150, 240), 0, 0], np.float32) - backdrop)


def _move_camera(backdrop: Array, rng: np.random.Generator, frames: int, size: int, frame_step: int) -> Array:
    """Film the middle of a picture with a camera that may shake, pan and zoom, while branches may sway."""
    time = (np.arange(frames) - frames / 2)[:, None]
    shift, zoom = np.zeros((frames, 2)), np.ones((frames, 1))
    if rng.random() < 0.3:
        shift += np.cumsum(rng.normal(0, log_uniform(rng, 0.03, 1.5), (frames, 2)), axis=0)
    if rng.random() < 0.22:
        shift += time * direction(rng) * log_uniform(rng, 0.1, 6) * frame_step**0.5
        zoom = np.exp(time * rng.normal(0, 0.01))
    grid = np.stack(np.meshgrid(*[np.arange(size, dtype=np.float32) - size // 2] * 2), axis=-1)
    sway = np.stack([smooth_field(rng, size, 5), smooth_field(rng, size, 5)], axis=-1)
    swing = np.sin(time * rng.uniform(0.1, 0.5) * frame_step) * log_uniform(rng, 0.1, 2) * (rng.random() < 0.2)
    views = (grid * zoom[t] + shift[t] + sway * swing[t] + len(backdrop) // 2 for t in range(frames))
    return np.stack(
        [
            cv2.remap(backdrop, view.astype(np.float32), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
            for view in views
        ]
    )
