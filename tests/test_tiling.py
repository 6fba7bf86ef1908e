import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from desnow.model.descriptor import find_model
from desnow.model.planes import Planes, Rgb
from desnow.pipeline.tiling import Tiling

DESCRIPTOR = find_model("fast").descriptor
SNOWFORMER = find_model("snowformer").descriptor
even_sides = st.integers(1, 300).map(lambda half: 2 * half)


def noise(height, width):
    rng = np.random.default_rng(0)
    return Planes(
        *(rng.uniform(0, 255, shape).astype("f") for shape in ((height, width), (2, height // 2, width // 2)))
    )


@given(even_sides, even_sides, st.none() | st.integers(128, 700))
def test_blending_undoes_splitting(height, width, tile_px):
    tiling, frame = Tiling(height, width, DESCRIPTOR, tile_px), noise(height, width)
    tiles = tiling.split(frame)
    assert {tile.luma.shape for tile in tiles} == {tiling.tile_shape}
    for side in tiling.tile_shape:
        assert side % DESCRIPTOR.size_multiple == 0
        assert side < (tile_px or 600) + DESCRIPTOR.size_multiple
    for blended, original in zip(tiling.blend(tiles), frame, strict=True):
        np.testing.assert_allclose(blended, original, atol=1e-3)


@given(even_sides, even_sides, st.integers(128, 400))
def test_tiles_that_disagree_leave_no_seam(height, width, tile_px):
    tiling = Tiling(height, width, DESCRIPTOR, tile_px)
    tiles = tiling.split(noise(height, width))
    flat = [Planes(*(np.full_like(plane, 10 * (number % 2)) for plane in tile)) for number, tile in enumerate(tiles)]
    luma = tiling.blend(flat).luma
    assert max(np.abs(np.diff(luma, axis=axis)).max() for axis in (0, 1)) < 0.5


@given(st.integers(1, 700), st.integers(1, 700), st.none() | st.integers(128, 400), st.sampled_from(["blend", "mean"]))
def test_blending_undoes_splitting_for_snowformer(height, width, tile_px, overlaps):
    tiling = Tiling(height, width, SNOWFORMER, tile_px, overlaps)
    frame = Rgb(np.random.default_rng(0).uniform(0, 255, (3, height, width)).astype("f"))
    assert all(side % 64 == 0 and side <= (tile_px or 256) for side in tiling.tile_shape)
    np.testing.assert_allclose(tiling.blend(tiling.split(frame)).rgb, frame.rgb, atol=1e-3)


@pytest.mark.parametrize(("height", "width", "count"), [(480, 640, 6), (720, 1280, 24), (1080, 1920, 45)])
def test_snowformer_is_tiled_as_by_its_authors(height, width, count):
    tiles = Tiling(height, width, SNOWFORMER, None).split(Rgb(np.zeros((3, height, width), "u1")))
    assert [tile.rgb.shape for tile in tiles] == [(3, 256, 256)] * count


def test_a_frame_is_one_tile_unless_memory_is_short():
    frame = noise(1080, 1920)
    assert len(Tiling(1080, 1920, DESCRIPTOR, None).split(frame)) == 1
    greedy = DESCRIPTOR.model_copy(update={"bytes_per_pixel": 1_000_000})
    assert max(Tiling(1080, 1920, greedy, None).tile_shape) < 1080
