"""Scores for a desnowed clip against its reference. docs/evaluation.md defines them."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from desnow.model.planes import Array, Planes

PSNR_CAP_DB = 60
MOVING_LEVELS = 20
DAMAGE_LEVELS = 20
MIN_MOVING_PIXELS = 1000
UNSCORED_LAST_FRAMES = 2  # so that figures compare with those of centred filters, which need later frames

Scores = dict[str, float]


class _Errors(NamedTuple):
    """Squared error before and after desnowing, summed over `samples` samples."""

    before: float
    after: float
    samples: int


def psnr_db(mean_squared_error: float) -> float:
    return min(PSNR_CAP_DB, 10 * math.log10(255**2 / max(mean_squared_error, 1e-9)))


def score_clip(frames: Iterable[tuple[Planes, Planes, Planes]]) -> Scores:
    """Take each frame as input, output and reference. A clip equal to its reference is scored for harm done."""
    luma, chroma, movers, damaged = [], [], [], 0
    last = None
    for snowy, restored, clean in frames:
        reference = clean.luma.astype(np.float32)
        moving = (
            np.abs(reference - (reference if last is None or last.shape != reference.shape else last)) > MOVING_LEVELS
        )
        last = reference
        luma.append(_errors(snowy.luma, restored.luma, reference))
        chroma.append(_errors(snowy.chroma, restored.chroma, clean.chroma.astype(np.float32)))
        movers.append(_errors(snowy.luma[moving], restored.luma[moving], reference[moving]))
        damaged += int(np.count_nonzero(np.abs(restored.luma - reference) > DAMAGE_LEVELS))

    whole = _total(luma)
    if whole.before == 0:
        return {"psnr_db": psnr_db(whole.after / whole.samples), "damaged_ppm": 1e6 * damaged / whole.samples}
    scored = range(len(luma))[len(luma) // 4 : -UNSCORED_LAST_FRAMES] or range(len(luma))
    luma_total, movers_total = _total([luma[i] for i in scored]), _total([movers[i] for i in scored[1:]])
    scores = {
        "input_db": psnr_db(luma_total.before / luma_total.samples),
        "gain_db": _gain_db(luma_total),
        "chroma_gain_db": _gain_db(_total([chroma[i] for i in scored])),
    }
    if movers_total.samples > MIN_MOVING_PIXELS:
        scores["movers_gain_db"] = _gain_db(movers_total)
    return scores


def mean_scores(clips: Iterable[Scores]) -> Scores:
    """Each figure's mean over the clips that have it."""
    values: dict[str, list[float]] = {}
    for scores in clips:
        for name, value in scores.items():
            values.setdefault(name, []).append(value)
    return {name: float(np.mean(column)) for name, column in values.items()}


def _errors(before: Array, after: Array, reference: Array) -> _Errors:
    before_sum, after_sum = (float(np.square(samples - reference).sum()) for samples in (before, after))
    return _Errors(before_sum, after_sum, reference.size)


def _total(frames: list[_Errors]) -> _Errors:
    return _Errors(sum(f.before for f in frames), sum(f.after for f in frames), sum(f.samples for f in frames))


def _gain_db(errors: _Errors) -> float:
    return psnr_db(errors.after / errors.samples) - psnr_db(errors.before / errors.samples)
