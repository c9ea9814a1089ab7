"""The job's environment variables, through which its Python processes load the rehearsal."""

from __future__ import annotations

import importlib.util
import os
import re
import shlex
import shutil
import sys

from fsdplint.rehearsal.sandbox.disk import Disk
from fsdplint_rules.rehearsal import PLAN, Plan, encode

_SET = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "CLEARML_OFFLINE_MODE": "1",
    "COMET_MODE": "offline",
    "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
    "HF_DATASETS_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "MASTER_ADDR": "127.0.0.1",
    "MKL_NUM_THREADS": "1",
    "NEPTUNE_MODE": "debug",
    "OMP_NUM_THREADS": "1",
    "PYTHONUNBUFFERED": "1",
    "SWANLAB_MODE": "disabled",
    "TOKENIZERS_PARALLELISM": "false",
    "TORCH_COMPILE_DISABLE": "1",  # unlike TORCHDYNAMO_DISABLE, it keeps the `_orig_mod.` prefix and its faults
    "WANDB_MODE": "disabled",
}
_CACHES = (
    "HF_METRICS_CACHE",
    "HF_MODULES_CACHE",
    "MPLCONFIGDIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
    "WANDB_DIR",
)
_DROPPED = re.compile(
    r"(?i:\w+_proxy)|(SLURM|OMPI|PMIX?|PET|TORCHELASTIC|AWS|AZURE)_\w+|(LOCAL_|NODE_|GROUP_)?RANK|(LOCAL_)?WORLD_SIZE"
    r"|(HF|HUGGING_FACE_HUB|NEPTUNE_API)_TOKEN|(WANDB|COMET)_API_KEY|MLFLOW_TRACKING_\w+|GOOGLE_APPLICATION_CREDENTIALS"
)
_LAUNCHERS = ("python", "python3", "torchrun", "accelerate", "fabric")


def prepare(disk: Disk) -> dict[str, str]:
    """Returns the variables that all runs share. The job gets this very fsdplint, whether or not it has one."""
    scratch = disk.scratch
    python, programs = os.path.join(scratch, "python"), os.path.join(scratch, "bin")
    os.makedirs(os.path.join(python, "fallback"))
    for name in ("fsdplint_rules", "fsdplint_runtime"):
        os.symlink(os.path.join(scratch, "originals") + _package(name), os.path.join(python, name))
    for name in ("packaging", "yaml"):
        os.symlink(os.path.join(scratch, "originals") + _package(name), os.path.join(python, "fallback", name))
    shutil.copy(os.path.join(_package("fsdplint_runtime"), "rehearsal", "startup.py"), f"{python}/sitecustomize.py")
    # A shell script that sets PYTHONPATH anew would drop the rehearsal from it.
    os.mkdir(programs)
    for name in _LAUNCHERS:
        if real := shutil.which(name):
            with open(os.open(os.path.join(programs, name), os.O_WRONLY | os.O_CREAT, 0o755), "wb") as script:
                path = f"PYTHONPATH={shlex.quote(python)}${{PYTHONPATH:+:$PYTHONPATH}}"
                script.write(os.fsencode(f'#!/bin/sh\n{path} exec {shlex.quote(os.path.abspath(real))} "$@"\n'))
    # The `datasets` library takes a lock in its cache even to read.
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    datasets = os.environ.get("HF_DATASETS_CACHE") or f"{os.environ.get('HF_HOME') or f'{caches}/huggingface'}/datasets"
    own = {name: os.path.join(disk.temporary, name.lower()) for name in _CACHES}
    return {**_SET, **own, "HF_DATASETS_CACHE": disk.cache(os.path.expanduser(datasets))}


def variables(plan: Plan, disk: Disk, shared: dict[str, str]) -> dict[str, str]:
    def before(name: str, first: str) -> str:
        return os.pathsep.join(filter(None, (os.path.join(disk.scratch, first), own.get(name))))

    own = {name: value for name, value in os.environ.items() if not _DROPPED.fullmatch(name)}
    own = {name: value if name in ("HOME", "PATH") else disk.redirect(value) for name, value in own.items()}
    return {
        **own,
        **shared,
        PLAN: encode(plan),
        "CUDA_VISIBLE_DEVICES": ",".join(map(str, range(plan.ranks))),
        "MASTER_PORT": str(plan.port),
        "PATH": before("PATH", "bin"),
        "PWD": disk.twin(disk.folder),
        "PYTHONHASHSEED": str(plan.seed),
        "PYTHONPATH": before("PYTHONPATH", "python"),
        "TMPDIR": disk.temporary,
    }


def _package(name: str) -> str:
    spec = importlib.util.find_spec(name)
    assert spec and spec.origin, name
    return os.path.realpath(os.path.dirname(spec.origin))
