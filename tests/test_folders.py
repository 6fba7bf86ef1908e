import json
import os

import cv2
import pytest
from media import read, run, to_bgr, write_video


@pytest.fixture
def card(pair, tmp_path):
    for name in ("DCIM/front/snö 1.MP4", "DCIM/rear/-2%d.ts", "raw.h264"):
        write_video(tmp_path / "card" / name, pair.snowy)
    cv2.imwrite(tmp_path / "card/DCIM/photo.JPG", to_bgr(pair.snowy)[0])
    (tmp_path / "card/DCIM/track.gpx").write_text("<gpx/>")
    (tmp_path / "card/DCIM/front/._snö 1.MP4").write_text("macOS's own")
    return tmp_path / "card"


OUTPUTS = {"DCIM/front/snö 1.MP4", "DCIM/rear/-2%d.ts", "raw.h264.mkv", "DCIM/photo.JPG", "DCIM/track.gpx"}


def tree(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_mirrors_the_tree_and_goes_on_past_a_bad_file(card, tmp_path):
    (card / "DCIM/bad[red].mp4").write_text("Not a film.\n" * 99)
    before, out, report = tree(card), tmp_path / "new/clear", tmp_path / "report.json"
    done = run(card, out, "--report", report, "--crf", 20, env=os.environ | {"COLUMNS": "200"})
    assert (done.returncode, tree(out).keys(), tree(card)) == (1, OUTPUTS, before)
    assert done.stderr.splitlines()[-1] == "4 cleaned, 1 copied, 1 failed"
    assert "DCIM/bad[red].mp4" in done.stderr
    assert len(read(out / "raw.h264.mkv").luma) == 20
    assert {(out / name).stat().st_mtime_ns for name in OUTPUTS} < {path.stat().st_mtime_ns for path in card.rglob("*")}
    models = {each["input"][-3:]: each.get("model") for each in json.loads(report.read_text())["files"]}
    assert (models["MP4"], models["JPG"], models["mp4"]) == ("fast", "snowformer", None)


def test_finished_outputs_are_skipped_and_an_output_inside_is_not_read_back(card):
    assert run(card, out := card / "clear").returncode == 0
    (out / "raw.h264.mkv").unlink()
    (out / "DCIM/rear/-2%d.ts").write_text("mine")
    assert run(card, out).stderr.splitlines()[-1] == "1 cleaned, 4 skipped as already done"
    assert tree(out)["DCIM/rear/-2%d.ts"] == b"mine"
    assert (run(card, out, "--overwrite", "--quiet").stderr, tree(out).keys()) == ("", OUTPUTS)
    assert len(read(out / "DCIM/rear/-2%d.ts").luma) == 20


def test_a_trials_pieces_are_not_taken_for_finished_outputs(card, tmp_path):
    (card / "empty").mkdir()
    run(card, out := tmp_path / "out", "--end", 0.2)
    assert run(card, out).stderr.splitlines()[-1] == "3 cleaned, 3 skipped as already done"
    assert (len(read(out / "DCIM/rear/-2%d.ts").luma), (out / "empty").is_dir()) == (20, True)


def test_no_input_is_replaced_by_way_of_a_link_or_a_parent(pair, tmp_path):
    for name in ("in/a.mp4", "in/b.mp4", "in/in/b.mp4"):
        write_video(tmp_path / name, pair.snowy)
    (tmp_path / "a.mp4").symlink_to(tmp_path / "in/b.mp4")
    (tmp_path / "link").symlink_to(tmp_path / "in")
    (tmp_path / "in/circle").symlink_to(tmp_path / "in")
    before = tree(tmp_path / "in")
    assert "the input itself" in run(tmp_path / "in", tmp_path / "link", "--overwrite").stderr
    assert run(tmp_path / "in", tmp_path, "--overwrite").stderr.splitlines()[-1] == "1 cleaned, 2 failed"
    assert tree(tmp_path / "in") == before


def test_a_folder_that_cannot_be_done_is_one_line(card, tmp_path):
    (tmp_path / "empty").mkdir()
    for arguments, cause in [
        ((tmp_path / "empty", tmp_path / "out"), "has no video, image or bag"),
        ((card, card / "raw.h264"), "is a file"),
        ((card, "-"), "cannot go to a pipe"),
        ((card, tmp_path / "out", "--model", "fsat"), "no model fsat"),
    ]:
        done = run(*arguments, cwd=tmp_path)
        assert (done.returncode, done.stderr.count("\n"), cause in done.stderr) == (1, 1, True)


def test_a_terminal_shows_overall_progress(card, tmp_path):
    assert "5/5 done" in run(card, tmp_path / "out", env=os.environ | {"TTY_COMPATIBLE": "1", "TERM": "xterm"}).stderr
