"""Things that move or blink and are not snow. Footage has too few of them, and they are what must never be erased."""

from collections.abc import Callable

import cv2
import numpy as np

from desnow.model.planes import Array
from desnow.model.training.chance import direction, log_uniform, smooth_field
from desnow.model.training.scenes import SceneLibrary

WHITE, RED, AMBER, GREEN = (255, 0, 0), (130, -25, 90), (200, -70, 40), (190, 0, -70)


def add_movers(scene: Array, rng: np.random.Generator, library: SceneLibrary, frame_step: int) -> None:
    """Draw vehicles, people, birds and balls in place."""
    for _ in range(rng.integers(1, 3 + len(scene) // 5)):
        kind = rng.random()
        if kind < 0.52:
            sprite = _object(rng, library)
        elif kind < 0.74:
            sprite = _walker(rng)
        elif kind < 0.88:
            sprite = _bird(rng)
        else:
            sprite = _ball(rng)
        _draw(scene, sprite, _path(scene, rng, log_uniform(rng, 0.4, 7) * frame_step**0.7))


def add_lights(scene: Array, rng: np.random.Generator, frame_step: int, coloured: bool) -> None:
    """Draw street lamps, signals, headlights and tail lights in place."""
    for _ in range(rng.integers(1, 6)):
        speed_px = 0 if rng.random() < 0.3 else log_uniform(rng, 0.15, 4) * frame_step**0.8
        _draw(scene, _lamps(rng, coloured, frame_step), _path(scene, rng, speed_px))


def add_lane_dashes(scene: Array, rng: np.random.Generator, fps: float) -> None:
    """Paint road markings that rush past a dashcam. They stream from the same point as oncoming snow does."""
    size, focal_px, height_m = scene.shape[1], rng.uniform(600, 1200), rng.uniform(1.1, 1.8)
    side_m, half_width_m = rng.choice([-1, 1]) * rng.uniform(0.8, 6), rng.uniform(0.05, 0.09)
    period_m, speed_m_s, painted_share = rng.uniform(4, 15), rng.uniform(6, 32), rng.uniform(0.1, 0.4)
    seen_px = focal_px * np.array([side_m, height_m]) / log_uniform(rng, 7, 40)
    vanishing_point = rng.uniform(0.2, 0.8, 2) * size - seen_px
    paint = np.array([rng.uniform(170, 245), *((-45, 15) if rng.random() < 0.2 else (0, 0))], np.float32)
    corners_m = np.array([[side_m + half_width_m * sign, height_m] for sign in (-1, 1, 1, -1)])
    for time, frame in enumerate(scene):
        ink = np.zeros((size, size), np.uint8)
        for near_m in np.arange(-(time * speed_m_s / fps % period_m), 90, period_m):
            depth_m = np.maximum(near_m + period_m * painted_share * np.array([[0], [0], [1], [1]]), 2)
            outline = vanishing_point + focal_px * corners_m / depth_m
            cv2.fillConvexPoly(ink, np.rint(16 * outline).astype(np.int32), (255,), cv2.LINE_AA, 4)
        _ink(frame, ink, paint)


def add_poles(scene: Array, rng: np.random.Generator) -> None:
    """Draw pale posts, wires and rails in place. Unlike a flake's streak, they run on out of sight."""
    size = scene.shape[1]
    for _ in range(rng.integers(1, 4)):
        heading = direction(rng) if rng.random() < 0.4 else np.array([rng.normal(0, 0.05), 1])
        ends = rng.uniform(0, size, 2) + np.outer([-rng.uniform(0, 3), 2], heading * size)
        ink = np.zeros((size, size), np.uint8)
        cv2.polylines(ink, [np.rint(ends).astype(np.int32)], False, (255,), round(log_uniform(rng, 1, 14)), cv2.LINE_AA)
        grain = 1 - np.abs(smooth_field(rng, size, int(size / log_uniform(rng, 2, 30)))) * rng.uniform(0, 0.3)
        opacity = cv2.GaussianBlur(ink * grain.clip(0), (0, 0), log_uniform(rng, 0.4, 1.5))
        _ink(scene, opacity, np.array([rng.uniform(110, 245), *rng.normal(0, 5, 2)]))


def add_clock(scene: Array, rng: np.random.Generator, fps: float) -> None:
    """Burn in digits that change each second."""
    origin = [int(rng.integers(-10, scene.shape[1] // 2)), int(rng.integers(10, scene.shape[1]))]
    scale, start, level = rng.uniform(0.35, 1), rng.uniform(1000, 9000), rng.uniform(200, 255)
    for time, frame in enumerate(scene):
        ink = np.zeros(frame.shape[:2], np.uint8)
        cv2.putText(ink, str(int(start + time / min(fps, 10))), origin, cv2.FONT_HERSHEY_SIMPLEX, scale, (255,))
        _ink(frame, ink, np.array([level, 0, 0]))


Sprite = Callable[[int], Array]
"""A frame's number to rows × columns × 4 float32: Y, U and V, each multiplied by opacity, then opacity."""


def _ink(frame: Array, ink: Array, colour: Array) -> None:
    frame += ink[..., None] / np.float32(255) * (colour - frame)


def _path(scene: Array, rng: np.random.Generator, speed_px: float) -> Array:
    frames, size = scene.shape[:2]
    heading = direction(rng) * (1, 1 if rng.random() < 0.5 else 0.25)
    time = (np.arange(frames) - rng.uniform(min(2, frames - 1), frames))[:, None]
    path: Array = rng.uniform(0, size, 2) + speed_px * (heading * time + rng.normal(0, 0.01, 2) * time**2)
    return path


def _draw(scene: Array, sprite: Sprite, path: Array) -> None:
    size = scene.shape[1]
    for time, (frame, centre) in enumerate(zip(scene, path, strict=True)):
        picture = sprite(time)
        extent = np.array(picture.shape[1::-1])
        corner = centre - extent / 2
        first = np.clip(np.floor(corner), 0, size).astype(int)
        last = np.clip(np.ceil(corner + extent), 0, size).astype(int)
        if (last > first).all():
            placed = cv2.warpAffine(picture, np.column_stack([np.eye(2), corner - first]), tuple(last - first))
            region = frame[first[1] : last[1], first[0] : last[0]]
            region += placed[..., :3] - region * placed[..., 3:]


def _paint(colour: Array, opacity: Array) -> Array:
    return np.dstack([colour * opacity[..., None], opacity]).astype(np.float32)


def _outline(rows: int, columns: int, squareness: float) -> Array:
    y, x = np.abs(np.linspace(-1, 1, rows + 2))[1:-1, None], np.abs(np.linspace(-1, 1, columns + 2))[1:-1]
    opacity: Array = np.clip((1 - (x**squareness + y**squareness) ** (1 / squareness)) * min(rows, columns) / 2, 0, 1)
    return opacity


def _object(rng: np.random.Generator, library: SceneLibrary) -> Sprite:
    side, aspect = log_uniform(rng, 8, 60), log_uniform(rng, 0.6, 1.6)
    rows, columns = round(side * aspect), round(side / aspect)
    texture = cv2.resize(library.patch(rng, 64), (columns, rows), interpolation=cv2.INTER_AREA)
    texture[..., 0] = np.clip(
        (texture[..., 0] - texture[..., 0].mean()) * rng.uniform(1, 2) + rng.uniform(30, 220), 5, 250
    )
    if rng.random() < 0.5:  # a pale or painted body with darker parts, as a car has
        parts = texture[..., :1] < np.quantile(texture[..., 0], rng.uniform(0.2, 0.6))
        paint = np.array([rng.uniform(120, 245), *rng.normal(0, 14, 2)])
        texture = cv2.GaussianBlur(np.where(parts, texture * 0.5, paint), (3, 3), 0.6)
    picture = _paint(texture, _outline(rows, columns, rng.uniform(2, 6)))
    growth, swing, pace = rng.normal(0, 0.015), rng.uniform(0, 0.2) * (rng.random() < 0.5), rng.uniform(0.3, 1.5)

    def posed(time: int) -> Array:
        scale = np.exp(growth * np.clip(time - 16, -24, 24))
        return cv2.resize(picture, None, fx=scale * (1 + swing * np.sin(pace * time)), fy=scale)

    return posed


def _walker(rng: np.random.Generator) -> Sprite:
    """Pale hands, shoes and sleeves come and go as the limbs swing, much as flakes do."""
    height, pace, swing = round(log_uniform(rng, 14, 110)), log_uniform(rng, 0.15, 1.2), rng.uniform(5, 16)
    skin, coat, sleeves, trousers, shoes, bag = (
        (float(rng.choice([rng.uniform(15, 90), rng.uniform(60, 245)])), *rng.normal(0, 9, 2), 1) for _ in range(6)
    )
    cloth = 1 + smooth_field(rng, 96, int(rng.integers(6, 30)))[:, :64] * rng.uniform(0, 0.25)
    bag_at = int(rng.integers(18, 46)), int(rng.integers(22, 56))

    def striding(time: int) -> Array:
        canvas, reach = np.zeros((96, 64, 4), np.float32), round(swing * np.sin(pace * time))
        for side in (-reach, reach):
            cv2.line(canvas, (32, 50), (32 + side, 88), trousers, 8)
            cv2.line(canvas, (32 + side, 91), (37 + side, 91), shoes, 5)
            cv2.line(canvas, (32, 24), (32, 48), coat, 17)
            cv2.line(canvas, (32, 22), (32 - side, 48), sleeves, 5)
            cv2.circle(canvas, (32 - side, 51), 3, skin, -1)
        cv2.circle(canvas, (32, 9), 6, skin, -1)
        cv2.circle(canvas, bag_at, 5, bag, -1)
        canvas[..., 0] *= cloth
        return cv2.resize(canvas, (height * 2 // 3, height), interpolation=cv2.INTER_AREA)

    return striding


def _bird(rng: np.random.Generator) -> Sprite:
    span, beat, lift = round(log_uniform(rng, 5, 26)), rng.uniform(0.3, 1.4), rng.uniform(0, 6)
    colour = np.array([rng.uniform(15, 110) if rng.random() < 0.7 else rng.uniform(170, 235), 0, 0])

    def flapping(time: int) -> Array:
        canvas = np.zeros((64, 64), np.uint8)
        tip = round(32 + 20 * np.sin(beat * time + lift))
        cv2.polylines(canvas, [np.array([[4, tip], [32, 32], [60, tip]])], False, (255,), 7)
        cv2.circle(canvas, (32, 33), 8, (255,), -1)
        return _paint(colour, cv2.resize(canvas, (span, span), interpolation=cv2.INTER_AREA) / 255)

    return flapping


def _ball(rng: np.random.Generator) -> Sprite:
    side = round(log_uniform(rng, 4, 14))
    colour = np.array([rng.uniform(60, 230), *(direction(rng) * rng.uniform(15, 60))])
    picture = _paint(colour, _outline(side, round(side * rng.uniform(1, 2)), 2))
    return lambda _: picture


def _lamps(rng: np.random.Generator, coloured: bool, frame_step: int) -> Sprite:
    radius = log_uniform(rng, 0.9, 8)
    spacing = radius * rng.uniform(1.5, 4) * (rng.random() < 0.65)
    y, x = np.ogrid[-int(6 * radius) : int(6 * radius) + 1, -int(10 * radius) : int(10 * radius) + 1]
    distance = np.hypot(np.abs(x) - spacing, y) / radius
    core = np.clip(1.6 - distance, 0, 1)[..., None]
    halo = rng.uniform(0.2, 1) / (1 + distance**2) * np.clip(1 - distance / 6, 0, 1)
    hue = (
        np.array((WHITE, WHITE, RED, AMBER, GREEN)[rng.integers(5) * coloured])
        + np.array([0, *rng.normal(0, 6, 2)]) * coloured
    )
    colour = hue + core * rng.uniform(0.4, 1) * (np.array(WHITE) - hue)
    picture = _paint(colour, np.maximum(core[..., 0], halo) * min(1, rng.uniform(0.6, 1.6)))
    blinks, period, shimmer = rng.random() < 0.2, max(2, rng.uniform(12, 30) / frame_step), rng.uniform(0, 0.25)
    return lambda time: picture * (0 if blinks and time % period > period / 2 else 1 - shimmer * rng.random())
