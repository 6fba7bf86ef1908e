from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from media import add_snow, scene

from desnow.model.planes import Planes, stack
from desnow.model.simulator.flakes import FlakeField, Flakes
from desnow.model.simulator.optics import SnowLayer, composite, render
from desnow.model.simulator.snowfall import Snowfall
from desnow.model.simulator.weather import Camera, Light, Weather

CAMERA = Camera(128, 128, focal_px=1000, exposure_s=0, aperture_m=0)


def one_flake(position=(0, 0, 1), velocity=(0, 0, 0), light=None, **camera):
    column = np.array([position], float).T, np.array([velocity], float).T
    flake = Flakes(*column, np.array([0.008]), np.zeros((2, 1)), np.ones(1), np.ones(1))
    return render(flake, replace(CAMERA, **camera), light or Light(), raggedness=0)


def extent(layer):
    _, _, width, height = cv2.boundingRect((layer.opacity > layer.opacity.max() / 2).astype(np.uint8))
    return width, height


def test_size_follows_perspective():
    assert extent(one_flake((0, 0, 0.5))) == (16, 16)
    assert extent(one_flake((0, 0, 1))) == (8, 8)


def test_a_streak_is_as_long_as_the_path_during_exposure():
    width, height = extent(one_flake(velocity=(0, 1, 0), exposure_s=0.04))
    assert (width, height) == (8, pytest.approx(48, abs=2))


def test_oncoming_snow_streaks_away_from_the_centre():
    width, height = extent(one_flake((0.04, 0, 1), (0, 0, -20), exposure_s=0.03))
    assert width > 3 * height


@pytest.mark.parametrize("blur", [{"aperture_m": 0.02}, {"velocity": (1, 1, 0), "exposure_s": 0.03}])
def test_blur_spreads_a_flake_without_adding_to_it(blur):
    sharp, blurred = one_flake(), one_flake(**blur)
    assert blurred.opacity.max() < sharp.opacity.max() / 3
    assert blurred.opacity.sum() == pytest.approx(sharp.opacity.sum(), rel=0.15)


@pytest.mark.parametrize(("kind", "ratio"), [("day", 1), ("infrared", 4), ("headlights", 4)])
def test_the_cameras_own_light_falls_with_distance_squared(kind, ratio):
    near, far = (one_flake((0, 0, depth), light=Light(kind)) for depth in (2, 4))
    assert (near.light.sum() / near.opacity.sum()) / (far.light.sum() / far.opacity.sum()) == pytest.approx(ratio, 0.01)


def test_flakes_persist_and_fall():
    weather = Weather(velocity_m_s=(0, 1, 0), turbulence_m_s=0, flutter_m=0)
    field = FlakeField(weather, replace(CAMERA, fps=50), np.random.default_rng(0))
    before, after = field.step(), field.step()
    _, was, now = np.intersect1d(before.flutter_rad_s, after.flutter_rad_s, return_indices=True)
    assert len(was) > 0.9 * len(before.diameter_m)
    np.testing.assert_allclose(
        (after.position_m[:, now] - before.position_m[:, was]).T, [[0, 0.02, 0]] * len(was), atol=1e-9
    )


@settings(max_examples=15)
@given(st.floats(2, 60), st.floats(-10, 10), st.floats(0, 30), st.floats(-500, 500))
def test_density_holds_at_any_rate_wind_and_speed(fps, wind, speed, offset_px):
    weather = Weather(flakes_per_m3=500, velocity_m_s=(wind, 1, -speed))
    camera = replace(CAMERA, fps=fps, offset_px=(offset_px, 0))
    field = FlakeField(weather, camera, np.random.default_rng(0))
    counts = [len(field.step().diameter_m) for _ in range(25)]
    assert np.mean(counts[-5:]) == pytest.approx(counts[0], rel=0.1)


def test_cover_is_what_the_flakes_cross_sections_predict():
    weather = Weather(flakes_per_m3=100, diameter_spread=0, raggedness=0)
    snowfall = Snowfall(weather, replace(CAMERA, fps=2), Light(), np.random.default_rng(0))
    expected = 100 * np.pi / 4 * weather.flake_diameter_m**2 * (weather.far_m - weather.near_m)
    assert np.mean([snowfall.next_layer().opacity for _ in range(20)]) == pytest.approx(expected, rel=0.25)


def test_no_snow_leaves_the_scene_exact():
    picture = scene(128, 128)
    result = composite(picture, SnowLayer(*np.zeros((2, 128, 128), "f")), CAMERA, Light()).rounded()
    np.testing.assert_array_equal(result.luma, picture.luma)
    np.testing.assert_array_equal(result.chroma, picture.chroma)


def test_the_seed_fixes_the_snow():
    clip = stack([scene()] * 2)
    first, again, other = (add_snow(clip, seed=seed, noise_levels=2).luma for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()


def test_the_veil_grows_with_distance():
    dark = Planes(np.full((1, 100, 160), 25, "u1"), np.full((1, 2, 50, 80), 160, "u1"))
    veiled = add_snow(dark, intensity="none", view_degrees=55, visibility_m=60).at(0)
    column = veiled.luma[:, 80].astype(int)
    assert (np.diff(column) <= 0).all()
    assert column[-1] < 80
    assert (205 - column[0]) / (205 - 25) == pytest.approx(0.05, abs=0.01)  # the farthest things are 60 m away
    assert veiled.chroma[0, 0, 0] < 131 < veiled.chroma[0, -1, 0]


def test_snow_lies_on_ledges_and_moves_with_them():
    wall = Planes(np.full((2, 200, 400), 120, "u1"), np.full((2, 2, 100, 200), 128, "u1"))
    wall.luma[0, 100:104, 50:150] = wall.luma[0, 20:180, 300:304] = 30
    wall.luma[1] = np.roll(wall.luma[0], (6, 10), (0, 1))
    first, second = add_snow(wall, intensity="none", lying=1).luma
    assert first[97:100, 100].min() > 170
    np.testing.assert_array_equal(first[40:160, 280:], wall.luma[0, 40:160, 280:])
    np.testing.assert_array_equal(second, np.roll(first, (6, 10), (0, 1)))
