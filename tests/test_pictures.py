import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from desnow.model.planes import Planes, Rgb, planewise
from desnow.pipeline.frames import Frame
from desnow.pipeline.pictures import BgrPicture, YuvPicture

sides = st.integers(1, 40)


@st.composite
def pictures(draw):
    height, width, rng = draw(sides), draw(sides), np.random.default_rng(draw(st.integers(0, 99)))
    layout = draw(st.sampled_from(["bgr", "grey", (2, 2), (1, 2), (1, 1)]))
    if layout == "bgr":
        bits = draw(st.sampled_from([8, 16]))
        return BgrPicture((rng.integers(0, 2**bits, (height, width, 3), f"u{bits // 8}"),), bits)
    bits = draw(st.sampled_from([8, 10, 12, 16]))
    shapes = [(height, width)] + ([] if layout == "grey" else [(-(-height // layout[0]), -(-width // layout[1]))] * 2)
    return YuvPicture(
        tuple(rng.integers(0, 2**bits, shape, np.uint8 if bits == 8 else np.uint16) for shape in shapes), bits
    )


def uniform_correction(picture, luma, chroma=0):
    seen = picture.as_planes()
    return Planes(np.full(seen.luma.shape, luma, "f"), np.full(seen.chroma.shape, chroma, "f"))


@given(pictures(), st.sampled_from(["yuv420", "rgb"]))
def test_no_correction_changes_nothing(picture, pixel_format):
    nothing = planewise(lambda plane: np.zeros(plane.shape, "f"), picture.for_model(pixel_format))
    for after, before in zip(picture.corrected(nothing).planes, picture.planes, strict=True):
        assert after.dtype == before.dtype
        assert not np.shares_memory(after, before)
        np.testing.assert_array_equal(after, before)


@given(pictures(), st.sampled_from([-300, 300]))
def test_a_correction_saturates_and_does_not_wrap(picture, levels):
    after, top = picture.corrected(uniform_correction(picture, levels)).planes[0], 2**picture.bits - 1
    assert (after >= picture.planes[0]).all() if levels > 0 else (after <= picture.planes[0]).all()
    # In BGR as in video, it is luma that saturates, and a strong colour keeps a tint.
    assert isinstance(picture, BgrPicture) or (after == (top if levels > 0 else 0)).all()


@pytest.mark.parametrize(
    "picture",
    [
        BgrPicture((np.full((5, 7, 3), (90, 140, 110), np.uint8),)),
        YuvPicture((np.full((6, 8), 500, np.uint16),) * 3, 10),
        YuvPicture((np.full((5, 7), 100, np.uint8), *[np.full((3, 4), 120, np.uint8)] * 2)),
    ],
)
def test_the_model_sees_the_change_that_it_asked_for(picture):
    before, after = picture.as_planes(), picture.corrected(uniform_correction(picture, -20, 9)).as_planes()
    np.testing.assert_allclose(after.luma - before.luma.astype("f"), -20, atol=1)
    np.testing.assert_allclose(after.chroma - before.chroma.astype("f"), 9, atol=1)


@pytest.mark.parametrize("pixels", ["yuv420p", "yuv444p10le", "bgr24"])
@pytest.mark.parametrize(("matrix", "tag"), [("ITU601", 6), ("ITU709", 1)])
@pytest.mark.parametrize("levels", ["MPEG", "JPEG"])
def test_an_rgb_model_sees_and_changes_the_colours_that_a_player_shows(pixels, matrix, tag, levels):
    video = av.VideoFrame.from_ndarray(np.full((8, 8, 3), (200, 60, 110), "u1"), "rgb24")
    video = video.reformat(format=pixels, dst_colorspace=matrix, dst_color_range=levels)
    video.colorspace = tag
    picture = Frame.of(video).picture
    np.testing.assert_allclose(picture.as_rgb().interleaved[4, 4], (200, 60, 110), atol=3)
    changed = picture.corrected(Rgb.of(np.full((8, 8, 3), (-30, 20, 0), "f")))
    np.testing.assert_allclose(changed.as_rgb().interleaved[4, 4], (170, 80, 110), atol=3)
