"""`Picture.for_model`, `Picture.corrected` and `reduction`, on a device. A picture is its planes, each 1×1×H×W."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from desnow.model.descriptor import Descriptor
from desnow.model.planes import NEUTRAL_CHROMA, Array
from desnow.pipeline.pictures import BgrPicture, Picture
from desnow.pipeline.reduction import SOFT_LEVELS, SOFT_PER_TEXTURE


class Colours:
    """For pictures like one. The planes of a BGR picture are taken as R, G and B."""

    def __init__(self, like: Picture, descriptor: Descriptor) -> None:
        self._coding, self._unit, self._largest = like.coding, like.unit, 2**like.bits - 1
        self._is_rgb, self._wants_rgb = isinstance(like, BgrPicture), descriptor.pixel_format == "rgb"
        self._height, self._width = like.planes[0].shape[:2]
        self._reduction = descriptor.reduction(self._height, self._width)
        self._rounds = self._reduction > 1 and like.bits == 8 and not self._wants_rgb  # as OpenCV does in 8 bits

    def for_model(self, planes: Sequence[Tensor], dtype: torch.dtype) -> list[Tensor]:
        return [part.to(dtype) for part in self._reduced(self._in_model_format(planes))]

    def _reduced(self, pixels: Sequence[Tensor]) -> list[Tensor]:
        return [(part + 0.5).floor() if self._rounds else part for part in reduced(pixels, self._reduction)]

    def _in_model_format(self, planes: Sequence[Tensor]) -> list[Tensor]:
        levels = [plane if self._unit == 1 else plane.float() / self._unit for plane in planes]
        if len(levels) == 1:
            levels += [torch.full((1, 1, 1, 1), float(NEUTRAL_CHROMA), device=planes[0].device)] * 2
        return self._as_rgb(levels) if self._wants_rgb else self._as_planes(levels)

    def corrected(self, planes: Sequence[Tensor], correction: Sequence[Tensor]) -> list[Tensor]:
        """Whole numbers, as float32. Where the model has failed, the pixel stays as it was."""
        correction = [part.float().nan_to_num(0, 0, 0) for part in correction]
        if self._reduction > 1:
            pixels = self._in_model_format(planes)
            correction = enlarged(correction, pixels, self._reduced(pixels)[0], self._reduction)
        changes = [channel for part in correction for channel in part.split(1, 1)]
        if self._is_rgb and not self._wants_rgb:
            changes[1:] = (_resized(change, changes[0].shape, "nearest") for change in changes[1:])
        if self._is_rgb != self._wants_rgb:
            changes = _mixed(changes, self._coding.yuv_to_rgb if self._is_rgb else self._coding.rgb_to_yuv)
        full = changes[0].shape  # this includes padding, which chroma at half size keeps, as the picture's own does
        changes = [each[..., : self._height, : self._width] if each.shape == full else each for each in changes]
        totals = (
            torch.add(plane.float(), _resized(change, plane.shape, "bilinear"), alpha=self._unit)
            for plane, change in zip(planes, changes, strict=False)
        )
        return [total.round_().clamp_(0, self._largest) for total in totals]

    def _as_rgb(self, levels: list[Tensor]) -> list[Tensor]:
        if not self._is_rgb:
            black = self._coding.black.tolist()
            yuv = [_resized(plane.float(), levels[0].shape, "bilinear") - black[i] for i, plane in enumerate(levels)]
            levels = _mixed(yuv, self._coding.yuv_to_rgb)
        return [torch.cat(levels, 1)]

    def _as_planes(self, levels: list[Tensor]) -> list[Tensor]:
        if self._is_rgb:
            changes = _mixed([_padded(plane, 2) for plane in levels], self._coding.rgb_to_yuv)
            luma, *chroma = (
                (change + black).round_() for change, black in zip(changes, self._coding.black.tolist(), strict=True)
            )
            return [luma, torch.cat([plane[..., ::2, ::2] for plane in chroma], 1)]  # as OpenCV subsamples
        luma = _padded(levels[0], 2)
        return [luma, _resized(torch.cat(levels[1:], 1), (luma.shape[2] // 2, luma.shape[3] // 2), "area")]


def reduced(pixels: Sequence[Tensor], factor: int) -> Sequence[Tensor]:
    """Takes RGB alone, or luma and chroma."""
    if factor == 1:
        return pixels
    multiples = (2 * factor, factor) if len(pixels) == 2 else (factor,)
    return [
        functional.avg_pool2d(_padded(plane, multiple).float(), factor)
        for plane, multiple in zip(pixels, multiples, strict=True)
    ]


def enlarged(
    correction: Sequence[Tensor], pixels: Sequence[Tensor], small_luma: Tensor, factor: int
) -> Sequence[Tensor]:
    """The float32 correction of `pixels`, from that of their small copy."""
    if factor == 1:
        return correction

    def like(small: Tensor, large: Tensor, mode: str) -> Tensor:
        return _resized(small, [factor * side for side in small.shape], mode)[..., : large.shape[2], : large.shape[3]]

    def blurred(plane: Tensor) -> Tensor:
        return functional.avg_pool2d(functional.pad(plane, (1, 1, 1, 1), "replicate"), 3, stride=1)

    total = like(correction[0], pixels[0], "bicubic")
    if len(pixels) == 1:
        return [total]
    luma = pixels[0].float()
    scene = small_luma + correction[0]
    texture = blurred((scene - blurred(scene)).abs())
    share = (correction[0].abs() / (texture * SOFT_PER_TEXTURE + SOFT_LEVELS)).clamp(max=1)
    lacking = like(small_luma, luma, "bicubic") - luma
    return [total + lacking * like(share, luma, "bilinear"), like(correction[1], pixels[1], "bilinear")]


def _padded(plane: Tensor, multiple: int) -> Tensor:
    rows, columns = (-side % multiple for side in plane.shape[2:])
    return functional.pad(plane.float(), (0, columns, 0, rows), "replicate") if rows or columns else plane


def _resized(plane: Tensor, shape: Sequence[int], mode: str) -> Tensor:
    size = tuple(shape[-2:])
    resized: Tensor = plane if plane.shape[2:] == size else functional.interpolate(plane.float(), size, mode=mode)
    return resized


def _mixed(channels: Sequence[Tensor], matrix: Array) -> list[Tensor]:
    first, second, third = (channel.float() for channel in channels)
    return [(first * a).add_(second, alpha=b).add_(third, alpha=c) for a, b, c in matrix.tolist()]
