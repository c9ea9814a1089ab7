"""Run the proofs that need old libraries, fairscale or DeepSpeed.

    python -m tests.proofs.pinned DIRECTORY [PYTEST OPTIONS]

The environments are built in the directory on first use, and take about 5 GB.
"""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

VARIABLE = "FSDPLINT_PROOF_ENVIRONMENTS"
CURRENT = "current"
# By name: the environment whose packages it shares, and what it installs on top.
ENVIRONMENTS = {
    "torch-2.0": (None, ["torch==2.0.1", "lightning==2.0.9", "fairscale==0.4.13", "numpy<2", "setuptools<80"]),
    "lightning-2.0.8": ("torch-2.0", ["lightning==2.0.8"]),
    "transformers-4": (CURRENT, ["transformers==4.57.1", "accelerate==1.10.1"]),
    "deepspeed": (CURRENT, ["deepspeed==0.20.3"]),
}


def interpreter(name):
    """None unless these proofs were asked for."""
    return Path(os.environ[VARIABLE], name, "bin", "python") if VARIABLE in os.environ else None


def build(directory, name):
    base, pins = ENVIRONMENTS[name]
    home, done = directory / name, directory / name / "pins.txt"
    if done.exists() and done.read_text().split() == pins:
        return
    venv.create(home, with_pip=True, clear=True)
    if base:
        shared = sysconfig.get_path("purelib") if base == CURRENT else _packages(directory / base)
        (_packages(home) / "shared.pth").write_text(f"{shared}\n")
    subprocess.run([home / "bin" / "python", "-m", "pip", "install", "--quiet", "--no-compile", *pins], check=True)
    done.write_text("\n".join(pins))


def _packages(home):
    return next(home.glob("lib/python*/site-packages"))


def main(directory, *options):
    for name in ENVIRONMENTS:
        build(Path(directory).resolve(), name)
    command = [sys.executable, "-m", "pytest", Path(__file__).parent, "-k", "pinned", *options]
    return subprocess.run(command, env={**os.environ, VARIABLE: str(Path(directory).resolve())}).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
