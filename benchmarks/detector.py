"""What snow, and removing it, does to an object detector: python benchmarks/detector.py PAIRS/SET... --plot FILE.png

Each SET holds videos in snow/ and clean/. The true boxes are model-labelled: those that the detector finds in the clean
frames. Needs: pip install transformers timm matplotlib. It downloads the detector from Hugging Face.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch
from torchvision.ops import box_iou
from transformers import AutoImageProcessor, AutoModelForObjectDetection
from versions import clips_in, desnowed, tmedian

from desnow.engine import Engine
from desnow.pipeline.pictures import YuvPicture

DETECTOR = "facebook/detr-resnet-50"
TRUE_SCORE, FOUND_SCORE, LEAST_SCORE = 0.9, 0.7, 0.05
LEAST_OVERLAP = 0.5
OVERLAPS = np.arange(0.5, 1, 0.05)


class Detector:
    def __init__(self):
        self._processor = AutoImageProcessor.from_pretrained(DETECTOR, do_resize=False)
        self._network = AutoModelForObjectDetection.from_pretrained(DETECTOR).eval()

    @torch.inference_mode()
    def __call__(self, frame):
        rgb = YuvPicture.of(frame).as_rgb().interleaved.clip(0, 255).round().astype(np.uint8)
        outputs = self._network(**self._processor(rgb, return_tensors="pt"))
        return self._processor.post_process_object_detection(outputs, LEAST_SCORE, [rgb.shape[:2]])[0]


def matches(found, truth, overlap):
    """The score, the label and whether it is right, for each box found; and the labels of the true boxes."""
    is_true = truth["scores"] > TRUE_SCORE
    labels, rows = truth["labels"][is_true], []
    overlaps = box_iou(found["boxes"], truth["boxes"]) * (found["labels"][:, None] == truth["labels"])
    of_true, is_doubtful = overlaps[:, is_true].clone(), (overlaps[:, ~is_true] >= overlap).any(1)
    for index in found["scores"].argsort(descending=True):
        is_right = bool((of_true[index] >= overlap).any())
        if is_right:
            of_true[:, of_true[index].argmax()] = 0
        if is_right or not is_doubtful[index]:  # a box that the detector half saw in the clean frame is neither
            rows.append((float(found["scores"][index]), int(found["labels"][index]), is_right))
    return rows, labels.tolist()


def average_precision(frames, overlap):
    """Over all classes together, as most of them are rare here."""
    results = [matches(found, truth, overlap) for found, truth in frames]
    is_right = np.array([row[2] for row in sorted((row for rows, _ in results for row in rows), reverse=True)])
    precision = np.maximum.accumulate((is_right.cumsum() / np.arange(1, len(is_right) + 1))[::-1])[::-1]
    return precision[is_right].sum() / sum(len(labels) for _, labels in results)


def kept_share(frames):
    results = [matches(found, truth, LEAST_OVERLAP) for found, truth in frames]
    kept = sum(is_right and score > FOUND_SCORE for rows, _ in results for score, _, is_right in rows)
    return kept / (count := sum(len(labels) for _, labels in results)), count


def detect(sets, model, step):
    """For each set and version, what was found in each frame, and in its clean twin."""
    engine, detector, results = Engine(model=model, backend="auto"), Detector(), {}
    for set_name, snowy, clean in clips_in(sets):
        times = range(len(clean.luma) // 4, len(clean.luma), step)
        truths = [detector(clean.at(time)) for time in times]
        versions = {"snowy": snowy, "tmedian": tmedian(snowy), "desnow": desnowed(snowy, engine)}
        versions |= {"tmedian, no snow": tmedian(clean), "desnow, no snow": desnowed(clean, engine)}
        for name, clip in versions.items():
            for time, truth in zip(times, truths, strict=True):
                found = truth if all(map(np.array_equal, clip.at(time), clean.at(time))) else detector(clip.at(time))
                for row in (set_name, "all"):
                    results.setdefault(row, {}).setdefault(name, []).append((found, truth))
    return dict(sorted(results.items(), key=lambda each: each[0] == "all"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("--model", default="fast")
    parser.add_argument("--step", type=int, default=4, help="score one frame in this many")
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    results = detect(arguments.sets, arguments.model, arguments.step)
    figure, panels = plt.subplots(1, len(results), figsize=(10, 3.2), sharey=True, layout="constrained")
    for panel, (row, versions) in zip(panels, results.items(), strict=True):
        curves = {name: [average_precision(frames, each) for each in OVERLAPS] for name, frames in versions.items()}
        for name, curve in curves.items():
            won_back = (np.mean(curve) - np.mean(curves["snowy"])) / (1 - np.mean(curves["snowy"]))
            kept, count = kept_share(versions[name])
            line = f"{row:8} {name:17} AP {np.mean(curve):.3f}, AP50 {curve[0]:.3f}, {kept:.1%} of {count} boxes kept"
            print(line + f", {won_back:.0%} won back" * (name in ("tmedian", "desnow")))
            if "no snow" not in name:
                panel.plot(OVERLAPS, curve, "o-", label=name)
        panel.axhline(1, color="grey", linestyle="--", label="clean")
        panel.set(title=row, xlabel="Overlap with the true box (IoU)")
    panels[0].set_ylabel("Average precision")
    panels[0].legend()
    if arguments.plot:
        figure.savefig(arguments.plot, dpi=90)


if __name__ == "__main__":
    main()
