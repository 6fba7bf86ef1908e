"""Folders of images, as driving data sets have them."""

import json
import os
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from media import psnr, run, scene, snowy_pair, stack, to_bgr, write_video
from PIL import Image

import desnow
from desnow.batch import PART_IMAGES
from desnow.pipeline.images.sequences import by_camera
from desnow.pipeline.labels import Labels


def write_images(folder, frames, pattern="{}.png", first=0):
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(frames, first):
        cv2.imwrite(folder / pattern.format(number), frame)


def tree(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def gains(folder, pair, pattern="{}.png", first=0):
    both = enumerate(zip(to_bgr(pair.snowy), to_bgr(pair.clean), strict=True), first)
    return [psnr(cv2.imread(folder / pattern.format(n)), clean) - psnr(snowy, clean) for n, (snowy, clean) in both]


def clean(source, target, *options):
    report = target.with_name("report.json")
    done = run(source, target, "--report", report, *options, env=os.environ | {"COLUMNS": "200"})
    assert done.returncode == 0, done.stderr
    return {
        Path(each["input"]).relative_to(source).as_posix(): each for each in json.loads(report.read_text())["files"]
    }, done.stderr


@pytest.fixture(scope="module")
def pairs():
    return [snowy_pair(192, 128, frames=12, seed=seed) for seed in range(4)]


@pytest.mark.parametrize(
    "cameras",
    [
        [["2.png", "10.png", "11.PNG"]],
        [["cam0_1.png", "cam0_2.png", "cam0_3.png"], ["cam1_1.png", "cam1_2.png", "cam1_3.png"]],
        [["1_cam0.png", "2_cam0.png", "3_cam0.png"], ["1_cam1.png", "2_cam1.png", "3_cam1.png"]],
        [["1_left.png", "2_left.png"], ["1_right.png", "2_right.png"]],
        [["f1_1532.png", "f2_1582.png", "f3_1633.png"]],
        [[f"n015-2018-07-{day}+0800__CAM_FRONT__1532{day}{t}.jpg" for t in (10, 60, 99)] for day in (18, 24)],
        [[f"cam{camera}_{frame}.png" for frame in range(3)] for camera in range(4)],
        [[f"rig/cam{camera}.png"] for camera in range(3)],
        [[f"{frame}_{camera}.png" for frame in range(12)] for camera in range(3)],
        [[f"city_{drive:03}_{frame:03}.png" for frame in range(10)] for drive in range(12)],
        [[f"{1600000000 + tenth // 10}.{tenth % 10}00.png" for tenth in range(30)]],
        [[f"{frame:02}_{1000 + frame}_cam{camera}.png" for frame in range(4)] for camera in range(2)],
        [["a/1.png", "a/2.png"], ["b/3.png"]],
    ],
)
@given(rng=st.randoms())
def test_files_are_grouped_by_camera_in_natural_order(cameras, rng):
    paths = [Path(name) for camera in cameras for name in camera]
    rng.shuffle(paths)
    assert sorted([path.as_posix() for path in camera] for camera in by_camera(paths)) == sorted(cameras)


def test_a_data_set_comes_back_with_its_pictures_cleaned_and_all_else_as_it_was(pairs, tmp_path):
    source, rng = tmp_path / "set", np.random.default_rng(0)
    write_images(source / "drive/image_02", to_bgr(pairs[0].snowy))
    write_images(source / "drive/image_02", to_bgr(pairs[1].snowy), first=12)
    write_images(source / "drive/fine day", to_bgr(pairs[2].clean), "{}.JPG")
    write_images(source / "object", [to_bgr(each.snowy)[5] for each in pairs])
    classes = cv2.resize(rng.integers(0, 255, (6, 9, 3), np.uint8), (192, 128), interpolation=cv2.INTER_NEAREST)
    write_images(source / "extra", [classes, pairs[0].snowy.luma[0].astype("u2") << 8])
    write_images(source / "flow_noc", to_bgr(pairs[0].snowy)[:1])
    cv2.imwrite(source / "extra/range.tif", rng.random((16, 16), np.float32))
    (source / "calib.txt").write_text("P0: 1 0 0")
    (source / "drive/0.bin").write_bytes(rng.bytes(999))

    files, summary = clean(source, out := tmp_path / "clear")
    before, after = tree(source), tree(out)
    assert before.keys() == after.keys()
    assert {Path(name).parent.name for name in before if before[name] != after[name]} == {"image_02", "object"}
    for pair, first in zip(pairs, (0, 12), strict=False):
        assert min(gains(out / "drive/image_02", pair, first=first)) > 3
    assert [number for number in range(24) if files[f"drive/image_02/{number}.png"]["starts_sequence"]] == [0, 12]
    for number in range(4):
        desnow.process(source / f"object/{number}.png", alone := tmp_path / f"{number}.png")
        assert after[f"object/{number}.png"] == alone.read_bytes()
    for line in ("24 as frames of 2 sequences", "4 as stills", "3 as labels or depth"):
        assert line in summary


@pytest.mark.parametrize(
    ("name", "is_label"),
    [
        ("depth/cam0/3.png", True),
        ("Masks/a.jpg", True),
        ("gtFine/train/a_gtFine_color.png", True),
        ("/ouster/range_image", True),
        ("data_scene_flow/training/image_2/0.png", False),
        ("labeled/image_00/data/0.png", False),
        ("/depth_camera/infra1/image_raw", False),
        ("traffic_flow/1.png", False),
        ("sky/1.png", True),
    ],
)
def test_labels_are_told_by_their_names_unless_the_user_says(name, is_label):
    assert Labels(clean=("traffic_*",), keep=("SKY/*",)).by_name(name) == is_label


def test_a_map_too_large_to_clean_is_copied(pairs, tmp_path):
    write_images(tmp_path / "in", [np.zeros((9000, 9000), np.uint8)])
    clean(tmp_path / "in", tmp_path / "out")
    assert tree(tmp_path / "out") == tree(tmp_path / "in")


def test_simulate_goes_on_with_the_same_flakes(pairs, tmp_path):
    write_images(source := tmp_path / "in", [to_bgr(each.clean)[0] for each in pairs])
    run("simulate", source, out := tmp_path / "out", "--intensity", "heavy")
    whole = tree(out)
    (out / "2.png").unlink()
    run("simulate", source, out, "--intensity", "heavy")
    assert tree(out) == whole != tree(source)


def test_a_scene_does_not_depend_on_its_neighbours(pairs, tmp_path):
    for name, before in (("a", pairs[0]), ("b", pairs[2])):
        write_images(tmp_path / name, to_bgr(before.snowy), "cam0_{}.png")
        write_images(tmp_path / name, to_bgr(pairs[1].snowy), "cam0_{}.png", first=12)
        write_images(tmp_path / name, to_bgr(before.snowy), "cam1_{}.png", first=12)
        clean(tmp_path / name, tmp_path / f"{name}-out")
    assert all(
        tree(tmp_path / "a-out")[f"cam0_{n}.png"] == tree(tmp_path / "b-out")[f"cam0_{n}.png"] for n in range(12, 24)
    )


@pytest.mark.parametrize(("frames", "model"), [("stills", "snowformer"), ("SEQUENCE", "fast")])
def test_an_option_overrides_the_guess(pairs, tmp_path, frames, model):
    write_images(tmp_path / "in", [*to_bgr(pairs[0].snowy)[:3], to_bgr(pairs[1].snowy)[0]])
    files, _ = clean(tmp_path / "in", tmp_path / "out", "--frames", frames)
    assert {each["model"] for each in files.values()} == {model}


def test_a_jpeg_keeps_its_tables_or_becomes_png(pairs, tmp_path):
    (source := tmp_path / "in").mkdir()
    for number, frame in enumerate(to_bgr(pairs[0].snowy)):
        Image.fromarray(frame[..., ::-1]).save(source / f"{number}.jpg", quality=88)
    clean(source, tmp_path / "out")
    with Image.open(source / "9.jpg") as before, Image.open(tmp_path / "out/9.jpg") as after:
        assert (after.quantization, after.size) == (before.quantization, before.size)
        assert after.tobytes() != before.tobytes()
    clean(source, tmp_path / "png", "--png")
    assert min(gains(tmp_path / "png", pairs[0])) > 2


def test_any_rerun_gives_the_same_bytes(tmp_path):
    write_images(source := tmp_path / "in", to_bgr(snowy_pair(64, 48, frames=26).snowy) * 10)
    clean(source, whole := tmp_path / "whole", "--backend", "openvino")
    shutil.copytree(whole, broken := tmp_path / "broken")
    for number in (*range(100, 110), *range(PART_IMAGES + 3, 260)):
        (broken / f"{number}.png").unlink()
    assert "27 cleaned, 233 skipped" in clean(source, broken, "--backend", "openvino")[1]
    assert tree(broken) == tree(whole) != tree(source)


def test_a_damaged_frame_fails_alone(pairs, tmp_path):
    write_images(source := tmp_path / "in", to_bgr(pairs[0].snowy))
    os.truncate(source / "5.png", 200)
    assert run(source, tmp_path / "out").stderr.splitlines()[-1] == "11 cleaned, 1 failed"


def test_masks_and_amounts(pairs, tmp_path):
    write_images(source := tmp_path / "in", to_bgr(pairs[0].snowy))
    write_video(source / "clip.y4m", pairs[0].snowy)
    files, _ = clean(source, tmp_path / "out", "--masks", masks := source / "masks")
    flakes = np.abs(pairs[0].snowy.luma[9] - 1.0 * pairs[0].clean.luma[9])
    for name, amount in (
        ("9.png", files["9.png"]["snow_amounts"][0]),
        ("clip.y4m/000009.png", files["clip.y4m"]["snow_amounts"][9]),
    ):
        mask = cv2.imread(masks / name, cv2.IMREAD_UNCHANGED)
        assert np.corrcoef(mask.ravel(), flakes.ravel())[0, 1] > 0.8
        assert amount == pytest.approx((mask > 8).mean())
    again, _ = clean(source, tmp_path / "out", "--masks", masks)
    assert (len(again), again["9.png"]["snow_amounts"]) == (13, files["9.png"]["snow_amounts"])
    assert (
        "no mask was made" in run(source, tmp_path / "out", "--masks", shutil.rmtree(masks) or tmp_path / "late").stderr
    )
    before = tree(source)
    assert "holds other files" in run(source, tmp_path / "other", "--masks", source).stderr
    assert tree(source) == before


def test_simulate_gives_each_camera_its_own_seeded_snow(tmp_path):
    frames = to_bgr(stack([scene(192, 128)] * 10))
    for camera in ("left", "right"):
        write_images(tmp_path / "in" / camera, frames)
    write_images(tmp_path / "in/labels", frames[:1])
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        options = "--intensity", "heavy", "--view", 18, "--seed", seed, "--fps", 30
        assert run("simulate", tmp_path / "in", tmp_path / name, *options).stderr.endswith("1 copied, 20 snowed on\n")
    a, b, c = (tree(tmp_path / name) for name in "abc")
    assert a == b != c
    assert len({a["left/9.png"], a["left/8.png"], a["right/9.png"]}) == 3
    clean(tmp_path / "a", tmp_path / "back")
    assert (
        psnr(cv2.imread(tmp_path / "back/left/9.png"), frames[0])
        > psnr(cv2.imread(tmp_path / "a/left/9.png"), frames[0]) + 4
    )
