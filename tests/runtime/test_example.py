"""The example, under the real launcher."""

import os
import subprocess
import sys

import pytest
import torch

from tests.ranks import ROOT
from tests.runtime.jobs import SOURCES, free_port, gpus


def torchrun(folder, steps, agents):
    """Two ranks in all, under one agent or two."""
    environment = {**os.environ, "PYTHONPATH": SOURCES, "OMP_NUM_THREADS": "1"}
    environment["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
    if gpus() < 2 or agents == 2:
        environment["CUDA_VISIBLE_DEVICES"] = ""
    with free_port() as port:
        launcher = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1", f"--master-port={port}"]
        launcher += [f"--nnodes={agents}", f"--nproc-per-node={2 // agents}"]
        script = [ROOT / "examples" / "guard" / "train.py", f"--steps={steps}"]
        options = {
            "cwd": folder,
            "env": environment,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
            "text": True,
        }
        running = [subprocess.Popen([*launcher, f"--node-rank={node}", *script], **options) for node in range(agents)]
        try:
            output = "".join(agent.communicate(timeout=600)[0] for agent in running)
        finally:
            for agent in running:
                agent.terminate()
    assert all(agent.returncode == 0 for agent in running), output
    return output


@pytest.mark.skipif(torch.__version__ < "2.7", reason="its FSDP2 does not run on a CPU without help")
def test_one_agent_saves_and_two_resume(tmp_path):
    first = torchrun(tmp_path, 5, agents=1)
    assert "step 5: loss" in first and "resumed" not in first
    second = torchrun(tmp_path, 10, agents=2)
    assert "resumed at step 5" in second and "step 10: loss" in second
    assert os.listdir(tmp_path / "runs") == ["last"]
