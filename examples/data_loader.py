"""Feeds a PyTorch model with cleaned frames: python examples/data_loader.py VIDEO..."""

import sys

import cv2
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

import desnow


class CleanedVideos(IterableDataset):
    """The model needs a video's frames in order, so each worker takes whole videos."""

    def __init__(self, paths):
        self.paths = paths

    def __iter__(self):
        worker = get_worker_info()
        desnower = desnow.Desnower(colours="rgb")
        for path in self.paths[worker.id :: worker.num_workers] if worker else self.paths:
            desnower.reset()
            video = cv2.VideoCapture(path)
            while (bgr := video.read()[1]) is not None:
                yield desnower(torch.from_numpy(bgr).flip(2).permute(2, 0, 1) / 255)


if __name__ == "__main__":
    # A forked worker cannot use CUDA, or a runtime that its parent has started.
    loader = DataLoader(CleanedVideos(sys.argv[1:]), batch_size=8, num_workers=2, multiprocessing_context="spawn")
    shapes = [batch.shape for batch in loader]
    print(f"{sum(shape[0] for shape in shapes)} frames, in batches of {tuple(shapes[0])}")
