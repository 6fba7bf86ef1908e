"""The picture in an `Image` or a `CompressedImage`, and the same message with another."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import zstandard
from rosbags.typesys import Stores, get_typestore

from desnow.model.colour import ColourCoding
from desnow.model.planes import Array
from desnow.pipeline.bags.storage import Message
from desnow.pipeline.files import check_size
from desnow.pipeline.images.reading import decode_image
from desnow.pipeline.images.writing import encode_image
from desnow.pipeline.labels import Labels
from desnow.pipeline.pictures import BgrPicture, Picture, YuvPicture

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
MAX_MESSAGE_BYTES = 1 << 30
LUMA_PLACES = {"yuv422": 1, "uyvy": 1, "yuv422_yuy2": 0, "yuyv": 0}
NOT_PICTURES = re.compile(r"depth|^\d+[usf]c\d", re.IGNORECASE)

Repaint = Callable[[Picture], Array]
"""Gives the message's `data` with this picture in it."""


class NoPictureError(Exception):
    """The message is left as it is, for this reason."""


class Opened(NamedTuple):
    picture: Picture
    with_picture: Callable[[Picture], bytes]


def is_image_type(message: Message) -> bool:
    return message.type_name.replace("/msg/", "/") in ("sensor_msgs/Image", "sensor_msgs/CompressedImage")


def open_message(message: Message, labels: Labels) -> Opened:
    if message.encoding not in ("ros1", "cdr"):
        raise NoPictureError(f"it is serialised as {message.encoding}")
    is_ros1, is_packed = message.encoding == "ros1", message.encoding == "cdr" and message.data.startswith(ZSTD_MAGIC)
    store, type_name = _typestore(is_ros1), f"sensor_msgs/msg/{message.type_name.rpartition('/')[2]}"
    data = zstandard.decompress(message.data, MAX_MESSAGE_BYTES) if is_packed else message.data
    image: Any = (store.deserialize_ros1 if is_ros1 else store.deserialize_cdr)(data, type_name)
    picture, repaint = _compressed(image) if type_name.endswith("CompressedImage") else _raw(image)
    is_lossy = re.search("jpe?g", getattr(image, "format", ""), re.IGNORECASE)
    if labels.by_name(message.topic) or (not is_lossy and labels.by_pixels(message.topic, picture)):
        raise NoPictureError("they look like labels or depth")

    def with_picture(new: Picture) -> bytes:
        if all(map(np.array_equal, new.planes, picture.planes)):
            return message.data
        data = bytes(
            (store.serialize_ros1 if is_ros1 else store.serialize_cdr)(replace(image, data=repaint(new)), type_name)
        )
        return zstandard.compress(data) if is_packed else data

    return Opened(picture, with_picture)


@cache
def _typestore(is_ros1: bool) -> Any:
    """The two types are the same in every release."""
    return get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)


def _compressed(image: Any) -> tuple[Picture, Repaint]:
    if (
        NOT_PICTURES.search(image.format)
        or not re.search("jpe?g|png|tiff|webp|^$", image.format, re.IGNORECASE)
        or "bayer" in image.format
    ):
        raise NoPictureError(f"its format is {image.format}")
    still = decode_image(image.data.tobytes(), Path("an image"))

    def repaint(new: Picture) -> Array:
        return np.frombuffer(encode_image(replace(still, pixels=still.pixels_of(new)), still.format)[0], np.uint8)

    return still.picture, repaint


def _raw(image: Any) -> tuple[Picture, Repaint]:
    """The planes are views of a copy of the data, so rows' padding and alpha stay as they are."""
    check_size("an image", image.width, image.height)
    data, encoding = image.data.copy(), image.encoding.lower()
    rows = data[: image.height * image.step].reshape(image.height, image.step)
    if plain := re.fullmatch(r"(mono|rgb|bgr)(a?)(8|16)", encoding):
        bits, channels = int(plain[3]), (1 if plain[1] == "mono" else 3) + len(plain[2])
        samples = rows[:, : image.width * channels * bits // 8].view(f"{'<>'[bool(image.is_bigendian)]}u{bits // 8}")
        pixels = samples.reshape(image.height, image.width, channels)
        views = [{"mono": pixels[..., 0], "rgb": pixels[..., 2::-1], "bgr": pixels[..., :3]}[plain[1]]]
        like: Picture = YuvPicture((), bits, ColourCoding(full_range=True)) if channels == 1 else BgrPicture((), bits)
    elif encoding in LUMA_PLACES and image.width % 2 == 0:
        pairs, first = rows[:, : 2 * image.width], LUMA_PLACES[encoding]
        views, like = [pairs[:, first::2], pairs[:, 1 - first :: 4], pairs[:, 3 - first :: 4]], YuvPicture(())
    elif (bayer := re.fullmatch("bayer_([rgb]{4})8", encoding)) and not (image.width % 2 or image.height % 2):
        return _mosaic(data, rows[:, : image.width], bayer[1])
    else:
        raise NoPictureError(f"its encoding is {image.encoding}")

    def repaint(new: Picture) -> Array:
        for view, plane in zip(views, new.planes, strict=True):
            view[...] = plane
        painted: Array = data
        return painted

    return replace(like, planes=tuple(view.astype(f"u{view.itemsize}", "C") for view in views)), repaint


def _mosaic(data: Array, pixels: Array, pattern: str) -> tuple[Picture, Repaint]:
    """The model sees the picture demosaiced, and each site gets the change in its own colour."""
    picture = BgrPicture((cv2.cvtColor(pixels, getattr(cv2, f"COLOR_Bayer{pattern.upper()}2BGR")),))

    def repaint(new: Picture) -> Array:
        change = new.planes[0].astype(np.int16) - picture.planes[0]
        for place, colour in enumerate(pattern):
            sites = np.s_[place // 2 :: 2, place % 2 :: 2]
            pixels[sites] = (pixels[sites] + change[sites][..., "bgr".index(colour)]).clip(0, 255)
        return data

    return picture, repaint
