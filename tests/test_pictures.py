import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from desnow.model.planes import Planes
from desnow.pipeline.pictures import BgrPicture, YuvPicture

sides = st.integers(1, 40)


@st.composite
def pictures(draw):
    height, width, rng = draw(sides), draw(sides), np.random.default_rng(draw(st.integers(0, 99)))
    layout = draw(st.sampled_from(["bgr", "grey", (2, 2), (1, 2), (1, 1)]))
    if layout == "bgr":
        return BgrPicture((rng.integers(0, 256, (height, width, 3), np.uint8),))
    bits = draw(st.sampled_from([8, 10, 12, 16]))
    shapes = [(height, width)] + ([] if layout == "grey" else [(-(-height // layout[0]), -(-width // layout[1]))] * 2)
    return YuvPicture(
        tuple(rng.integers(0, 2**bits, shape, np.uint8 if bits == 8 else np.uint16) for shape in shapes), bits
    )


def uniform_correction(picture, luma, chroma=0):
    seen = picture.for_model()
    return Planes(np.full(seen.luma.shape, luma, "f"), np.full(seen.chroma.shape, chroma, "f"))


@given(pictures())
def test_no_correction_changes_nothing(picture):
    for after, before in zip(picture.corrected(uniform_correction(picture, 0)).planes, picture.planes, strict=True):
        assert after.dtype == before.dtype
        assert not np.shares_memory(after, before)
        np.testing.assert_array_equal(after, before)


@given(pictures(), st.sampled_from([-300, 300]))
def test_a_correction_saturates_and_does_not_wrap(picture, levels):
    top = 2 ** getattr(picture, "bits", 8) - 1
    assert (picture.corrected(uniform_correction(picture, levels)).planes[0] == (top if levels > 0 else 0)).all()


@pytest.mark.parametrize(
    "picture",
    [
        BgrPicture((np.full((5, 7, 3), (90, 140, 110), np.uint8),)),
        YuvPicture((np.full((6, 8), 500, np.uint16),) * 3, 10),
        YuvPicture((np.full((5, 7), 100, np.uint8), *[np.full((3, 4), 120, np.uint8)] * 2)),
    ],
)
def test_the_model_sees_the_change_that_it_asked_for(picture):
    before, after = picture.for_model(), picture.corrected(uniform_correction(picture, -20, 9)).for_model()
    np.testing.assert_allclose(after.luma - before.luma.astype("f"), -20, atol=1)
    np.testing.assert_allclose(after.chroma - before.chroma.astype("f"), 9, atol=1)
