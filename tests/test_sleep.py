"""Without snow the model sleeps, and wakes when snow comes."""

import json
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from media import add_snow, psnr, read, run, scene, write_video

import desnow
from desnow.engine import Engine
from desnow.model.planes import planewise, stack
from desnow.pipeline.pictures import YuvPicture


def then(*clips):
    return planewise(lambda *planes: np.concatenate(planes), *clips)


def still(frames):
    return stack([scene()] * frames)


def watch(clip, fps):
    """Each frame's luma, and whether the model ran on it."""
    stream, lumas, ran = Engine(model="fast", backend="openvino").new_stream(), [], []
    for time in range(len(clip.luma)):
        picture = replace(YuvPicture.of(clip.at(time)), time_s=time / fps)
        session = stream.tile.session_for(picture)
        with mock.patch.object(session, "infer", wraps=session.infer) as infer:
            lumas.append(stream(picture).planes[0])
        ran.append(infer.called)
    return np.stack(lumas), np.array(ran)


@pytest.mark.parametrize("intensity", ["light", "heavy"])
@pytest.mark.parametrize(("fps", "dry_frames"), [(5, 20), (15, 46), (30, 91), (30, 93), (60, 151)])
def test_it_wakes_within_half_a_second_and_stays_awake(fps, dry_frames, intensity):
    snowy = add_snow(still(2 * fps), fps, intensity=intensity)
    lumas, ran = watch(then(still(dry_frames), snowy), fps)
    np.testing.assert_array_equal(lumas[:dry_frames], still(dry_frames).luma)
    assert ran[dry_frames - fps : dry_frames].sum() <= 6
    awake = dry_frames + fps // 2
    assert ran[awake:].all()
    assert all((luma != before).any() for luma, before in zip(lumas[awake:], snowy.luma[fps // 2 :], strict=True))
    assert psnr(lumas[awake:], scene().luma) > psnr(snowy.luma[fps // 2 :], scene().luma) + 5


def test_it_goes_back_to_sleep():
    lumas, ran = watch(then(add_snow(still(20)), still(150)), 30)
    assert ran[-30:].sum() == 5
    np.testing.assert_array_equal(lumas[-30:], still(30).luma)


def test_only_snowy_copies_the_rest_byte_for_byte(tmp_path):
    dry, late = still(100), then(still(100), add_snow(still(20)))
    for name, clip in {"dry.MP4": dry, "late.mp4": late, "raw.h264": dry}.items():
        write_video(tmp_path / "card" / name, clip)
    uneven_ms = np.cumsum(np.random.default_rng(0).choice([8, 58, 67, 75, 125], 120)).tolist()
    write_video(tmp_path / "card/uneven.mp4", late, times_ms=uneven_ms)
    whole = write_video(tmp_path / "whole.mkv", dry, loops=3, gop_size=5).read_bytes()
    (tmp_path / "card/cut.mkv").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "card/bad.mp4").write_text("Not a film.\n" * 99)
    done = run("card", "out", "--only-snowy", "--report", "report.json", cwd=tmp_path)
    statuses = [row["status"] for row in json.loads((tmp_path / "report.json").read_text())["files"]]
    assert (statuses, "no snow was seen" in done.stderr) == (["failed", "cleaned", "copied", *["cleaned"] * 3], True)
    assert (tmp_path / "out/dry.MP4").read_bytes() == (tmp_path / "card/dry.MP4").read_bytes()
    assert psnr(read(tmp_path / "out/late.mp4").luma[-5:], scene().luma) > psnr(late.luma[-5:], scene().luma) + 4
    for wrong in (("card", "other", "--end", "1"), ("card/dry.MP4", "other.mp4")):
        assert run(*wrong, "--only-snowy", cwd=tmp_path).returncode == 2


def test_eval_sleeps_as_the_command_does(tmp_path):
    clean = still(70)
    snowy = then(still(48), add_snow(still(22)))
    source, _ = write_video(tmp_path / "snow/a.y4m", snowy), write_video(tmp_path / "clean/a.y4m", clean)
    run("eval", tmp_path, "--json", tmp_path / "scores.json")
    desnow.process(source, tmp_path / "out.y4m")
    (scores,), scored = json.loads((tmp_path / "scores.json").read_text())["means"].values(), slice(17, -2)
    gain_db = psnr(read(tmp_path / "out.y4m").luma[scored], scene().luma) - psnr(snowy.luma[scored], scene().luma)
    assert scores["gain_db"] == pytest.approx(gain_db, abs=0.01)
