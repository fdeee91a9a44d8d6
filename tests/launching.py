"""The scripts under `accelerate launch`."""

import os
import socket
import subprocess
import sys

import pytest
from support import ROOT

CONFIGS = ROOT / "training" / "accelerate"
linux = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")


def launch(options, *arguments, environment=os.environ, cwd=ROOT, script="pretrain.py"):
    command = [sys.executable, "-m", "accelerate.commands.launch", *options, ROOT / "training" / script, *arguments]
    environment = environment | {"ACCELERATE_USE_CPU": "true", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def two_processes():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    settings = ["--num_processes=2", "--mixed_precision=no", f"--main_process_port={port}"]
    return [f"--config_file={CONFIGS / 'several-gpus.yaml'}", *settings]
