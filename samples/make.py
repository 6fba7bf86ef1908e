"""Makes snowy.mp4, and the README's picture of it: python samples/make.py

The scene is drawn here, and the snow on it is simulated.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import av
import cv2
import numpy as np

HERE = Path(__file__).parent
WIDTH, HEIGHT, FPS, FRAMES, PICTURED_FRAME = 960, 540, 30, 100, 70
OVERSAMPLING = 2
SNOW, GLOW = (228, 214, 205), (120, 205, 255)


def polygon(canvas, points, colour):
    cv2.fillPoly(canvas, [np.rint(np.array(points) * OVERSAMPLING * 16).astype(np.int32)], colour, cv2.LINE_AA, 4)


def box(canvas, left, top, width, height, colour):
    polygon(canvas, [(left, top), (left + width, top), (left + width, top + height), (left, top + height)], colour)


def disc(canvas, x, y, radius, colour):
    angles = np.linspace(0, 2 * np.pi, 24)
    polygon(canvas, np.column_stack([x + radius * np.cos(angles), y + radius * np.sin(angles)]), colour)


def spruce(canvas, x, ground, height, shade, rng):
    for tier in np.linspace(0, 0.8, 8):
        base, reach = ground - height * tier, height * 0.27 * (1 - tier) * rng.uniform(0.9, 1.1)
        polygon(canvas, [(x - reach, base), (x, base - height * 0.24), (x + reach, base)], shade)
        for along in rng.uniform(-0.8, 0.8, 3):
            left = x + along * reach
            polygon(
                canvas,
                [(left - height / 30, base - 1), (left, base - height / 35), (left + height / 30, base - 1)],
                SNOW,
            )


def house(canvas, left, ground, width, height, wall):
    top = ground - height
    box(canvas, left, top, width, height, wall)
    for plank in range(left, left + width, 7):
        box(canvas, plank, top, 0.4, height, tuple(0.8 * part for part in wall))
    box(canvas, left + width * 0.7, top - 58, 13, 30, (50, 52, 70))
    polygon(
        canvas,
        [(left - 12, top + 3), (left + 22, top - 42), (left + width - 22, top - 42), (left + width + 12, top + 3)],
        SNOW,
    )
    for window in range(left + 16, left + width - 28, 44):
        box(canvas, window - 2, top + 20, 26, 32, SNOW)
        for across, down in np.ndindex(2, 2):
            box(canvas, window + 12 * across, top + 22 + 15 * down, 9.5, 12.5, GLOW)


def village():
    rng = np.random.default_rng(1)
    size = WIDTH * OVERSAMPLING, HEIGHT * OVERSAMPLING
    canvas = cv2.resize(np.array([[(92, 58, 36)], [(160, 128, 112)], [(170, 140, 130)]], np.uint8), size)
    for ground, height, shade in ((290, 70, (116, 94, 76)), (340, 120, (78, 66, 46)), (385, 190, (46, 48, 26))):
        box(canvas, 0, ground - 4, WIDTH, 110, shade)
        for x in rng.uniform(0, WIDTH, 3600 // height):
            spruce(canvas, x, ground, height * rng.uniform(0.75, 1.2), shade, rng)
    box(canvas, 0, 382, WIDTH, 160, (200, 180, 168))
    for left, width, height, wall in (
        (70, 200, 92, (44, 48, 132)),
        (390, 160, 80, (56, 120, 156)),
        (690, 200, 98, (96, 72, 48)),
    ):
        house(canvas, left, 398, width, height, wall)
    box(canvas, 0, 440, WIDTH, 78, (74, 66, 62))
    for dash in range(10, WIDTH, 80):
        box(canvas, dash, 478, 38, 2.5, SNOW)
    grain = sum(cv2.resize(rng.normal(0, 2.5, (9 * n, 16 * n)), size) for n in (2, 8, 24))
    return np.clip(canvas + grain[..., None], 0, 255).astype(np.uint8)


def with_movers(backdrop, frame):
    canvas, car, walker, stride = backdrop.copy(), 40 + 6 * frame, 400 - 1.2 * frame, 8 * np.sin(frame / 4)
    for swing in (stride, -stride):
        polygon(
            canvas,
            [(walker - 4, 408), (walker + 4, 408), (walker + swing + 2, 432), (walker + swing - 3, 432)],
            (40, 34, 30),
        )
    box(canvas, walker - 7, 384, 13, 27, (40, 90, 225))
    disc(canvas, walker - 1, 378, 5.5, (140, 165, 215))
    outline = np.array([(0, 42), (2, 20), (20, 0), (78, 0), (98, 18), (128, 24), (130, 42)])
    polygon(canvas, outline + np.array([car, 458]), (150, 120, 30))
    polygon(canvas, np.array([(12, 18), (23, 4), (75, 4), (90, 18)]) + np.array([car, 458]), (48, 38, 30))
    box(canvas, car + 122, 484, 7, 5, (220, 250, 255))
    for wheel in (28, 102):
        disc(canvas, car + wheel, 500, 11, (22, 22, 22))
        disc(canvas, car + wheel, 500, 4, (150, 150, 150))
    for x, y, phase in ((180, 90, 0), (230, 70, 2), (140, 60, 4)):
        x, tip = x + 3.5 * frame, y + 7 * np.sin(frame / 2 + phase)
        polygon(canvas, [(x - 13, tip), (x, y - 1), (x + 13, tip), (x, y + 4)], (26, 22, 20))
    return cv2.resize(canvas, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)


def desnow(*arguments):
    subprocess.run([sys.executable, "-m", "desnow", *map(str, arguments), "--overwrite"], check=True)


def main():
    with tempfile.TemporaryDirectory() as folder:
        clean, both, backdrop = Path(folder, "clean.y4m"), Path(folder, "both.y4m"), village()
        with av.open(clean, "w") as container:
            stream = container.add_stream("wrapped_avframe", FPS, width=WIDTH, height=HEIGHT)
            for frame in range(FRAMES):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(with_movers(backdrop, frame), "bgr24")))
        desnow(
            "simulate", clean, HERE / "snowy.mp4", "--intensity", "heavy", "--view", 30, "--crf", 27, "--preset", "slow"
        )
        desnow(HERE / "snowy.mp4", both, "--compare")
        with av.open(both) as container:
            picture = list(container.decode(video=0))[PICTURED_FRAME].to_ndarray(format="bgr24")
        cv2.imwrite(HERE.parent / "docs" / "before-after.jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 90])


if __name__ == "__main__":
    main()
