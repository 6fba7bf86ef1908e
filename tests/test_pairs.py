import numpy as np
import pytest
from media import write_video
from PIL import Image

import desnow
from desnow.pipeline.pairs import find_pairs, has_pairs

SNOW_100K = "media/jdway/GameSSD/overlapping/test/Snow100K-L"
LAYOUTS = {
    "CSD": (
        [f"{split}/{side}/1.tif" for split in ("Train", "Test") for side in ("Snow", "Gt", "Mask")],
        [("Test", "1", 1), ("Train", "1", 1)],
    ),
    "SRRS": (["Syn/7.tif", "gt/7.jpg"], [("root", "7", 1)]),
    "Snow100K": (
        [*(f"{SNOW_100K}/{side}/a b.jpg" for side in ("synthetic", "gt", "mask")), "realistic/c.jpg"],
        [(SNOW_100K, "a b", 1)],
    ),
    "SnowCityScapes and SnowKITTI2012": (
        [f"train/{side}/kitti-1.png" for side in ("synthetic", "gt")]
        + [f"test/{side}/kitti-2.png" for side in ("smallSnow", "mediumSnow", "largeSnow", "gt")],
        [*((f"test/{size}Snow", "kitti-2", 1) for size in ("large", "medium", "small")), ("train", "kitti-1", 1)],
    ),
    "RVSD": (
        [f"{side}/{clip}/{frame}.jpg" for side in ("snow", "gt") for clip in "ab" for frame in (1, 2, 10)],
        [("root", "a/", 3), ("root", "b/", 3)],
    ),
    "photographs sorted into folders": (
        [f"{side}/{name}.png" for side in ("snow", "gt") for name in ("city/dawn", "city/dusk", "city")],
        [("root", "city", 1), ("root", "city/dawn", 1), ("root", "city/dusk", 1)],
    ),
}


def make(folder, names, size=(20, 16)):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.linear_gradient("L").resize(size).save(folder / name)
    return folder


@pytest.mark.parametrize("layout", LAYOUTS)
def test_published_layouts_are_found(tmp_path, layout):
    names, expected = LAYOUTS[layout]
    folder = make(tmp_path / "root", names)
    assert has_pairs(folder)
    assert [(pair.set_name, pair.name, len(list(pair.pictures()))) for pair in find_pairs(folder)] == expected


def test_frames_are_in_the_order_of_their_numbers(tmp_path):
    pair, _ = find_pairs(make(tmp_path, LAYOUTS["RVSD"][0]))
    assert [(snowy.stem, clean.stem) for snowy, clean in pair.files] == [("1", "1"), ("2", "2"), ("10", "10")]


def test_any_two_folders_can_be_paired(tmp_path):
    make(tmp_path, ["före/Gården.PNG", "efter/ga\u030arden.jpg"])
    assert not has_pairs(tmp_path)
    assert [pair.name for pair in find_pairs(tmp_path / "före", tmp_path / "efter")] == ["Gården"]


def test_half_of_some_pairs_is_not_taken_for_snow_free_footage(tmp_path):
    make(tmp_path, ["a/Snow/1.png", "a/Truth/1.jpg", "b/snow/roofs.png", "b/summer/park.png"])
    for folder in ("a", "a/Snow"):
        with pytest.raises(desnow.DesnowError, match="look like pairs"):
            has_pairs(tmp_path / folder)
    assert not has_pairs(tmp_path / "b")


def test_numbered_images_of_several_sizes_are_not_a_clip(tmp_path):
    make(make(tmp_path, ["snow/a/1.png", "gt/a/1.png"]), ["snow/a/2.png", "gt/a/2.png"], (30, 30))
    assert [pair.name for pair in find_pairs(tmp_path)] == ["a/1", "a/2"]


def test_a_slightly_larger_clean_image_is_cropped_about_its_centre(tmp_path):
    make(tmp_path, ["gt/1.png"], (42, 44))
    with Image.open(tmp_path / "gt/1.png") as clean:
        clean.crop((1, 2, 41, 42)).save(make(tmp_path, ["snow/1.png"]) / "snow/1.png")
    snowy, clean = next(find_pairs(tmp_path)[0].pictures())
    np.testing.assert_array_equal(snowy.planes[0], clean.planes[0])


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["snow/alone.png"], r"alone\.png has no partner"),
        (["snow/1.png", "snow/2.png", "gt/1.png"], r"snow.2\.png has no partner"),
        (["snow/1.png", "gt/2.png", "gt/1.png"], r"gt.2\.png has no partner"),
        (["a/snow/1.png", "a/gt/1.png", "b/gt/1.png"], r"b.gt.1\.png has no partner"),
        (["snow/1.png", "snow/1.jpg", "gt/1.png"], "have the same name"),
        (["snow/1.png", "clean/1.png", "gt/1.png"], "could hold the clean"),
        (["photos/1.png"], "has no pairs"),
    ],
)
def test_an_unpaired_file_is_named(tmp_path, names, cause):
    with pytest.raises(desnow.DesnowError, match=cause):
        find_pairs(make(tmp_path, names))


def test_an_unreadable_or_mismatched_image_is_named(tmp_path):
    make(make(tmp_path, ["snow/1.png", "snow/2.png", "gt/1.png"]), ["gt/2.png"], (40, 32))
    (tmp_path / "gt/1.png").write_text("broken")
    for pair, cause in zip(find_pairs(tmp_path), (r"1\.png is damaged", "differ in size"), strict=True):
        with pytest.raises(desnow.DesnowError, match=cause):
            list(pair.pictures())


@pytest.mark.parametrize(("kind", "cause"), [({"loops": 2}, "length"), ({"size": (64, 48)}, "size")])
def test_clips_that_do_not_match_are_named(pair, tmp_path, kind, cause):
    write_video(tmp_path / "snow/a.y4m", pair.snowy)
    write_video(tmp_path / "clean/a.y4m", pair.clean, **kind)
    with pytest.raises(desnow.DesnowError, match=f"differ in {cause}"):
        list(find_pairs(tmp_path)[0].pictures())
