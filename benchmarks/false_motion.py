"""What a motion detector like Frigate's makes of snow: python benchmarks/false_motion.py PAIRS/SET...

Each SET holds videos in snow/ and clean/. The boxes that the detector draws on a clean clip are taken as the true ones.
"""

import argparse
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
from versions import clips_in, desnowed, tmedian

from desnow.engine import Engine

# Frigate's defaults.
ROWS, THRESHOLD_LEVELS, LEAST_AREA, ADAPTATION = 100, 30, 10, 0.01
LEAST_TRACK_FRAMES = 3


def motion_boxes(lumas):
    """Left, top, right and bottom, for each frame after the first quarter. That quarter gives the scene at rest, which
    a detector that had been running would know already."""
    size = ROWS * lumas.shape[2] // lumas.shape[1], ROWS
    small = np.stack([cv2.resize(luma, size, interpolation=cv2.INTER_NEAREST) for luma in lumas]).astype(np.float32)
    dark, bright = np.percentile(small, (4, 96), axis=(1, 2)).mean(1).tolist()
    frames = [
        cv2.GaussianBlur((each.clip(dark, bright) - dark) * (255 / max(bright - dark, 1)), (3, 3), 1) for each in small
    ]
    settling = len(frames) // 4
    background, boxes = np.mean(frames[1:settling], 0), []
    for frame in frames[settling:]:
        changed = cv2.dilate((np.abs(frame - background) > THRESHOLD_LEVELS).astype(np.uint8), None)
        contours, _ = cv2.findContours(changed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        rectangles = (cv2.boundingRect(each) for each in contours if cv2.contourArea(each) > LEAST_AREA)
        boxes.append([(left, top, left + width, top + height) for left, top, width, height in rectangles])
        background += ADAPTATION * (frame - background)
    return boxes


def touches(box, others):
    return any(max(box[0], o[0]) < min(box[2], o[2]) and max(box[1], o[1]) < min(box[3], o[3]) for o in others)


def tracks_in(boxes):
    """Lists of frame and box. A box continues the first track whose box in the frame before it touches."""
    tracks = []
    for time, frame_boxes in enumerate(boxes):
        for box in frame_boxes:
            track = next((each for each in tracks if each[-1][0] == time - 1 and touches(box, [each[-1][1]])), None)
            track.append((time, box)) if track else tracks.append([(time, box)])
    return [track for track in tracks if len(track) >= LEAST_TRACK_FRAMES]


def count(boxes, true_boxes):
    tracks, both = tracks_in(true_boxes), list(zip(boxes, true_boxes, strict=True))
    return Counter(
        false=sum(not touches(box, true) for found, true in both for box in found),
        true=sum(map(len, true_boxes)),
        kept=sum(touches(box, found) for found, true in both for box in true),
        tracks=len(tracks),
        lost=sum(not any(touches(box, boxes[time]) for time, box in track) for track in tracks),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("--model", default="fast")
    arguments = parser.parse_args()
    engine, totals = Engine(model=arguments.model, backend="auto"), {}
    for set_name, snowy, clean in clips_in(arguments.sets):
        true_boxes = motion_boxes(clean.luma)
        for name, clip in {"snowy": snowy, "tmedian": tmedian(snowy), "desnow": desnowed(snowy, engine)}.items():
            counts = count(motion_boxes(clip.luma), true_boxes)
            for row in (set_name, "all"):
                totals.setdefault(row, {}).setdefault(name, Counter()).update(counts)
    for row in sorted(totals, key="all".__eq__):
        for name, counts in totals[row].items():
            fewer = 1 - counts["false"] / max(totals[row]["snowy"]["false"], 1)
            print(
                f"{row:10} {name:8} {counts['false']:5} false boxes, {fewer:6.1%} fewer; "
                f"{counts['kept'] / max(counts['true'], 1):6.1%} of {counts['true']:4} true boxes kept; "
                f"{counts['lost']} of {counts['tracks']} tracks lost"
            )


if __name__ == "__main__":
    main()
