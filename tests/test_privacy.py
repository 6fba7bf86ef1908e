"""A run loads only what it needs, and contacts nothing."""

import os
import shutil
import subprocess
import sys

import pytest
from media import command


def loaded_after(code):
    script = f"import sys, desnow; {code}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_importing_loads_no_codec_or_runtime():
    assert not loaded_after("pass") & {"av", "openvino", "torch", "cv2"}


def test_a_cpu_run_loads_neither_usage_reporting_nor_torch(snowy_file, tmp_path):
    loaded = loaded_after(f"desnow.process({str(snowy_file)!r}, {str(tmp_path / 'out.mp4')!r}, backend='openvino')")
    assert "openvino" in loaded
    assert not [name for name in loaded if "telemetry" in name or name.startswith(("torch", "openvino.tools.ovc"))]


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
@pytest.mark.parametrize("backend", ["openvino", "torch"])
def test_a_run_opens_no_network_socket_and_writes_nothing_at_home(snowy_file, tmp_path, backend):
    (home := tmp_path / "home").mkdir()
    # OpenVINO's reporting turns itself off where CI is set, which would make this test pass for the wrong reason.
    environment = {"HOME": str(home), "PATH": os.environ["PATH"]}
    tracer = ["strace", "-f", "-e", "trace=network,execve", "-o", tmp_path / "calls"]
    subprocess.run(
        [*tracer, *command(snowy_file, tmp_path / "out.mp4", "--backend", backend)], env=environment, check=True
    )
    calls = (tmp_path / "calls").read_text()
    assert "execve" in calls
    assert "AF_INET" not in calls
    assert not list(home.iterdir())
