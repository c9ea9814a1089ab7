"""A small project whose faults span files, and ways to check it."""

from fsdplint.engine import Checker
from fsdplint.project.settings import Settings

SAVING = """\
import torch
import torch.distributed as dist


def log(step):
    print(step)


def store(model, path):
    state = model.state_dict()
    if dist.get_rank() == 0:
        torch.save(state, path)
"""
BUILDING = """\
import torch
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP


def build():
    return FSDP(torch.nn.Linear(2, 2))
"""
TRAIN = """\
import torch.distributed as dist

from kit.building import build
from kit.saving import log, store


def main():
    dist.init_process_group("gloo")
    model = build()
    log(0)
    if dist.get_rank() == 0:
        store(model, "last.pt")


if __name__ == "__main__":
    main()
"""
SINGLE = """\
import torch
import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP


def main():
    dist.init_process_group("gloo")
    model = FSDP(torch.nn.Linear(2, 2))
    if dist.get_rank() == 0:
        torch.save(model.state_dict(), "last.pt")


main()
"""
ACCELERATED = """\
import torch
from accelerate import Accelerator

accelerator = Accelerator()
model = accelerator.prepare(torch.nn.Linear(2, 2))
if accelerator.is_main_process:
    accelerator.save_state("last")
"""
FILES = {
    "kit/__init__.py": "",
    "kit/saving.py": SAVING,
    "kit/building.py": BUILDING,
    "train.py": TRAIN,
    "single.py": SINGLE,
    "accelerated.py": ACCELERATED,
    "launch.yaml": "distributed_type: FSDP\nnum_processes: 2\nfsdp_config:\n  fsdp_version: 1\n",
}


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)


def checker(root, cache=False, jobs=1, **settings):
    return Checker(Settings(str(root), **settings), cache, jobs)


def check(root, cache=False, jobs=1, **settings):
    return checker(root, cache, jobs, **settings).check([root])


def places(report, root):
    return [(each.code, each.file.removeprefix(f"{root}/"), each.span.row) for each in report.diagnostics]
