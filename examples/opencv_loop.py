"""Cleans a video frame by frame, and tells where it snowed most: python examples/opencv_loop.py VIDEO"""

import sys

import cv2

import desnow

video, desnower, amounts = cv2.VideoCapture(sys.argv[1]), desnow.Desnower(), []
while (frame := video.read()[1]) is not None:
    cleaned = desnower.clean(frame)
    is_covered = cleaned.mask > 32  # a detector that runs on cleaned.frame should distrust these pixels
    amounts.append((cleaned.amount, len(amounts), int(is_covered.sum())))

amount, number, covered = max(amounts)
print(f"Of {len(amounts)} frames, number {number} had most snow: {amount:.1%}, with {covered} pixels covered")
