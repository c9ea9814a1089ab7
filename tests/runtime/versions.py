"""Run the tests of the guard and of `watch` on each torch that the guard supports.

    python -m tests.runtime.versions DIRECTORY [PYTEST OPTIONS]

Older versions are conda-forge's CPU builds, which `micromamba` installs in the directory on first use. They take about
3 GB. Tests that need a library other than torch run only on this environment's torch.
"""

import subprocess
import sys
from pathlib import Path

OLDER = ("2.6", "2.8")
TESTS = Path(__file__).parents[1]


def interpreter(directory, version):
    home = directory / f"torch-{version}"
    if not (home / "bin" / "pytest").exists():
        packages = ["python=3.11", f"pytorch-cpu={version}", "numpy", "pip"]
        subprocess.run(["micromamba", "create", "-q", "-y", "-p", home, "-c", "conda-forge", *packages], check=True)
        needed = ["hypothesis", "packaging", "pyyaml", "pytest", "safetensors", "universal-pathlib"]
        subprocess.run([home / "bin" / "python", "-m", "pip", "install", "--quiet", *needed], check=True)
    return home / "bin" / "python"


def main(directory, *options):
    codes = []
    for python in (*(interpreter(Path(directory).resolve(), version) for version in OLDER), sys.executable):
        subprocess.run([python, "-c", "import torch; print('torch', torch.__version__)"], check=True)
        codes.append(subprocess.run([python, "-m", "pytest", TESTS / "runtime", TESTS / "watch", *options]).returncode)
    return max(codes)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
