"""A folder on several processes, and on a real local Ray, with a worker killed in the middle of a file."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from media import command, read, run, snowy_pair, write_video
from rig import free_port, wait_until

FRAMES = 1500
# Ray keeps to loopback, as it does on a laptop, and reports nothing.
RAY_ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
RAY_ENVIRONMENT |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}


@pytest.fixture
def batch(tmp_path):
    clip = snowy_pair(64, 48).snowy
    write_video(tmp_path / "in/long.mp4", clip, loops=FRAMES // 20)
    for number in range(3):
        write_video(tmp_path / f"in/short {number}.mp4", clip)
    (tmp_path / "in/calib.txt").write_text("P0")
    return tmp_path / "in"


@pytest.fixture
def ray_address():
    pytest.importorskip("ray")
    port = free_port()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:  # its sockets need a short path
        # Even with reporting off, a head that finds no such file asks cloud providers' metadata addresses where it is.
        Path(folder, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        options = (
            f"--port {port} --num-cpus 4 --object-store-memory 100000000 --temp-dir {folder} --include-dashboard false"
        )
        start = [sys.executable, "-m", "ray.scripts.scripts", "start", "--head", "--block", "--disable-usage-stats"]
        with subprocess.Popen(
            [*start, "--node-ip-address", "127.0.0.1", *options.split()],
            env=os.environ | RAY_ENVIRONMENT | {"PYTHONUNBUFFERED": "1", "HOME": folder, "USERPROFILE": folder},
            stdout=subprocess.PIPE,
            text=True,
        ) as head:
            assert any("Ray runtime started" in line for line in head.stdout)
            yield f"127.0.0.1:{port}"
            for process in [*psutil.Process(head.pid).children(recursive=True), head]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def holder_of(path):
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if any(file.path == str(path) for file in process.open_files()):
                return process
    return None


def assert_survives_a_kill(batch, *options):
    out, report = batch.with_name("out"), batch.with_name("report.json")
    with subprocess.Popen(command(batch, out, "--report", report, *options), env=os.environ | RAY_ENVIRONMENT) as child:
        checkpoint = wait_until(lambda: next(out.glob(".desnow-*/0.checkpoint"), None), 120)
        holder_of(checkpoint.with_suffix(".packets")).kill()
    files = {each["output"].rpartition(os.sep)[2]: each for each in json.loads(report.read_text())["files"]}
    assert child.returncode == 0
    assert {path.name for path in out.iterdir()} == files.keys() == {path.name for path in batch.iterdir()}
    assert sorted(each["status"] for each in files.values()) == ["cleaned"] * 4 + ["copied"]
    assert files["long.mp4"]["resumed_frames"] >= 240
    assert len(read(out / "long.mp4").luma) == FRAMES
    assert run(batch, out, *options, env=os.environ | RAY_ENVIRONMENT).stderr.endswith("5 skipped as already done\n")


def test_workers_survive_a_kill(batch):
    assert_survives_a_kill(batch, "--workers", 2)


def test_ray_survives_a_kill(batch, ray_address):
    assert_survives_a_kill(batch, "--ray", ray_address)


@pytest.mark.parametrize("stop", ["kill", "terminate"])
def test_workers_end_with_their_parent(batch, stop):
    with subprocess.Popen(command(batch, out := batch.with_name("out"), "--workers", 2)) as child:
        wait_until(lambda: any(out.glob(".desnow-*/0.checkpoint")), 120)
        workers = psutil.Process(child.pid).children()
        getattr(child, stop)()
    wait_until(lambda: not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in workers))
    assert not (out / "long.mp4").exists()
