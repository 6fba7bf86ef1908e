import json

import numpy as np
import pytest
from media import psnr, read, run, snowy_pair, to_bgr, write_video
from PIL import Image

import desnow
from desnow.model.metrics import score_clip
from desnow.model.planes import Planes


def flat(level):
    return Planes(np.full((40, 40), level, "u1"), np.full((2, 20, 20), level, "u1"))


def test_halving_the_error_gains_six_decibels():
    scores = score_clip((flat(level + 8), flat(level + 4), flat(level)) for level in [50, 100] * 6)
    gains = dict.fromkeys(("gain_db", "chroma_gain_db", "movers_gain_db"), 6.02)
    assert scores == pytest.approx({"input_db": 30.07, **gains}, abs=0.01)


def test_the_first_quarter_and_last_two_frames_are_not_scored():
    outputs = [0] * 3 + [104] * 7 + [0] * 2
    scores = score_clip((flat(108), flat(level), flat(100)) for level in outputs)
    assert scores["gain_db"] == pytest.approx(6.02, abs=0.01)
    assert "movers_gain_db" not in scores


def test_a_snow_free_clip_is_scored_for_harm():
    scores = score_clip((flat(100), flat(level), flat(100)) for level in [100, 100, 100, 130])
    assert scores == pytest.approx({"psnr_db": 24.61, "damaged_ppm": 250_000}, abs=0.01)


def test_eval_scores_what_the_main_command_writes(pair, tmp_path):
    folder = tmp_path / "pairs"
    source = write_video(folder / "day/Snow/Gården 1.Y4M", pair.snowy)
    write_video(folder / "day/clean/gården 1.mkv", pair.clean, codec="ffv1")
    (folder / "day/clean/._junk.mp4").touch()
    for side in ("snow", "clean"):
        write_video(tmp_path / f"elsewhere/{side}/a.flv", pair.clean)
    (folder / "dry").symlink_to(tmp_path / "elsewhere")
    result = run("eval", folder, "--clips", "--json", tmp_path / "scores.json")
    means = json.loads((tmp_path / "scores.json").read_text())["means"]

    desnow.process(source, tmp_path / "out.y4m")
    restored, snowy, clean = (clip.luma[5:-2] for clip in (read(tmp_path / "out.y4m"), *pair))
    assert means["day"]["gain_db"] == pytest.approx(psnr(restored, clean) - psnr(snowy, clean), abs=0.01)
    assert means["dry"] == {"psnr_db": 60, "damaged_ppm": 0}
    assert "Gården 1" in result.stdout


def test_eval_scores_images_and_shows_the_worst(tmp_path):
    for seed in range(10):
        for side, clip in zip(("mine", "theirs"), snowy_pair(128, 96, 1, seed), strict=True):
            (tmp_path / side).mkdir(exist_ok=True)
            picture = Image.fromarray(to_bgr(clip)[0][..., ::-1])
            (picture.point(lambda _: 255) if (seed, side) == (7, "theirs") else picture).save(
                tmp_path / f"{side}/{seed}.png"
            )
    result = run("eval", "mine", "--clean", "theirs", "--each", "--json", "s.json", "--sheet", "w.png", cwd=tmp_path)
    scores = json.loads((tmp_path / "s.json").read_text())
    each = [image["rgb_psnr_db"] for image in scores["images"]["mine"].values()]
    assert (scores["model"], len(each)) == ("snowformer", 10)
    assert scores["means"]["mine"]["rgb_psnr_db"] == pytest.approx(np.mean(each))
    assert f"{scores['images']['mine']['3']['ssim']:.4f}" in result.stdout

    desnow.process(tmp_path / "mine/3.png", tmp_path / "3.png")
    with Image.open(tmp_path / "3.png") as output, Image.open(tmp_path / "theirs/3.png") as reference:
        assert each[3] == pytest.approx(psnr(output, reference), abs=0.3)  # the file is rounded, and the score is not
    with Image.open(tmp_path / "w.png") as sheet:
        assert sheet.height == 8 * 508
        assert sheet.getpixel((1500, 200)) == (255, 255, 255) != sheet.getpixel((1500, 708))
    assert (
        "is the input"
        in run("eval", "mine", "--clean", "theirs", "--sheet", "mine/1.png", "--overwrite", cwd=tmp_path).stderr
    )
