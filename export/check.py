"""Whether a runtime's pictures are those of the network in float32."""

from collections.abc import Iterable

import numpy as np

from desnow.model.errors import DesnowError
from desnow.model.planes import Array

# float16 stays far within these, and a picture that is black or still snowy lies far outside.
TOLERATED_LEVELS = 2
TOLERATED_SHARE = 0.005


def check_agreement(planes: Iterable[Array], wanted_planes: Iterable[Array], what: str) -> float:
    """Return the largest difference in 8-bit levels, or raise if any plane is wrong."""
    largest = 0.0
    for plane, wanted in zip(planes, wanted_planes, strict=True):
        error = np.abs(np.subtract(plane, wanted, dtype=np.float32))
        wrong_share = 1 - (error <= TOLERATED_LEVELS).mean()  # so NaN counts as wrong
        if wrong_share > TOLERATED_SHARE:
            raise DesnowError(f"{what} failed its self-test: {wrong_share:.1%} of a picture differs from float32")
        largest = max(largest, float(error.max()))
    return largest
