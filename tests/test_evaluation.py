import json

import numpy as np
import pytest
from media import psnr, read, run, write_video

import desnow
from desnow.model.metrics import score_clip
from desnow.model.planes import Planes
from desnow.pipeline.pairs import find_pairs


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


def test_an_unpaired_clip_is_named(pair, tmp_path):
    write_video(tmp_path / "snow/alone.y4m", pair.snowy)
    with pytest.raises(desnow.DesnowError, match=r"alone\.y4m has no partner"):
        find_pairs(tmp_path)


@pytest.mark.parametrize(("kind", "cause"), [({"loops": 2}, "length"), ({"size": (64, 48)}, "size")])
def test_clips_that_do_not_match_are_named(pair, tmp_path, kind, cause):
    write_video(tmp_path / "snow/a.y4m", pair.snowy)
    write_video(tmp_path / "clean/a.y4m", pair.clean, **kind)
    with pytest.raises(desnow.DesnowError, match=f"differ in {cause}"):
        list(find_pairs(tmp_path)[0].pictures())
