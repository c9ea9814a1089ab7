"""Reads and runs the Markdown tests under `data/`.

Each `## heading` is one project. Its fenced blocks are the files: ```python is main.py, and ```python lib/save.py or
```yaml accelerate.yaml name others. A ```fixed block lists lines that the project must hold, in order, once fixed.

`# error: FSDP101` or `# warning: FSDP101` marks a finding on its line, and any unmarked finding fails. A marker may end
in `safe-fix`, `unsafe-fix` or `no-fix`. Conventional names such as `nn` and `FSDP` are imported for a file that leaves
that out, and current library versions are pinned unless the test has a requirements.txt. A rule that is off by default
reports only in its own document.
"""

import ast
import re
from dataclasses import dataclass
from pathlib import Path

from fsdplint.engine.checker import Checker
from fsdplint.fixing.apply import fix_all
from fsdplint.project.settings import Settings
from fsdplint_rules import catalogue

CURRENT = "torch==2.13.0\nlightning==2.6.6\naccelerate==1.16.0\ntransformers==5.27.1\n"

_MODULES = (
    "argparse copy dataclasses deepspeed functools glob json os pickle random shutil time torch transformers uuid"
)
_MEMBERS = {
    "accelerate": "Accelerator FullyShardedDataParallelPlugin",
    "lightning.pytorch.callbacks": "ModelCheckpoint",
    "lightning.pytorch.strategies": "FSDPStrategy ModelParallelStrategy",
    "pathlib": "Path",
    "torch": "nn",
    "torch.distributed.checkpoint.state_dict": "StateDictOptions get_model_state_dict get_optimizer_state_dict "
    "get_state_dict set_model_state_dict set_optimizer_state_dict set_state_dict",
    "torch.distributed.fsdp": "FullStateDictConfig ShardingStrategy StateDictType fully_shard",
    "torch.distributed.fsdp.wrap": "ModuleWrapPolicy size_based_auto_wrap_policy transformer_auto_wrap_policy",
    "torch.optim": "SGD AdamW lr_scheduler",
    "transformers": "AutoModelForCausalLM Trainer TrainingArguments",
    "transformers.trainer_utils": "get_last_checkpoint",
}
_IMPORTS = {
    **{name: f"import {name}" for name in _MODULES.split()},
    **{name: f"from {module} import {name}" for module, names in _MEMBERS.items() for name in names.split()},
    "DDP": "from torch.nn.parallel import DistributedDataParallel as DDP",
    "FSDP": "from torch.distributed.fsdp import FullyShardedDataParallel as FSDP",
    "FabricFSDP": "from lightning.fabric.strategies import FSDPStrategy as FabricFSDP",
    "L": "import lightning as L",
    "dcp": "import torch.distributed.checkpoint as dcp",
    "dist": "import torch.distributed as dist",
    "np": "import numpy as np",
}
_BLOCK = re.compile(r"^```(\w+) ?(\S*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_MARKER = re.compile(r"# (error|warning): (FSDP\d{3})(?: (safe|unsafe|no)-fix)?")


@dataclass(frozen=True)
class Example:
    name: str
    files: dict[str, str]
    fixed: tuple[str, ...] = ()

    def markers(self):
        """What each finding's fix must be, by (file, row, code, severity); None if the marker does not say."""
        return {
            (name, row, marker[2], marker[1]): marker[3]
            for name, text in self.files.items()
            for row, line in enumerate(text.splitlines(), 1)
            for marker in _MARKER.finditer(line)
        }


def with_imports(code):
    nodes = list(ast.walk(ast.parse(code)))
    bound = {(node.asname or node.name).partition(".")[0] for node in nodes if isinstance(node, ast.alias)}
    used = {node.id for node in nodes if isinstance(node, ast.Name)}
    return "".join(f"{_IMPORTS[name]}\n" for name in sorted((used - bound) & _IMPORTS.keys())) + code


def examples(document):
    for section in re.split(r"^## ", document.read_text(encoding="utf-8"), flags=re.MULTILINE)[1:]:
        files, fixed = {"requirements.txt": CURRENT}, ()
        for language, name, text in _BLOCK.findall(section):
            if language == "fixed":
                fixed = tuple(text.splitlines())
            else:
                files[name or "main.py"] = with_imports(text) if language == "python" else text
        yield Example(f"{document.stem}: {section.splitlines()[0]}", files, fixed)


class Project:
    def __init__(self, root: Path, files, rule=""):
        self._hidden = {each.code for each in catalogue.rules() if each.opt_in and each.name != rule}
        self.root = root.resolve()
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text, encoding="utf-8")
        self._checker = Checker(Settings(str(self.root)), cache=False, jobs=1)

    def check(self, overlay=None):
        found = self._checker.check([self.root], overlay).diagnostics
        return tuple(finding for finding in found if finding.code not in self._hidden)

    def key(self, finding):
        return Path(finding.file).relative_to(self.root).as_posix(), finding.span.row, finding.code, finding.severity

    def fix(self):
        return fix_all(self.check, unsafe=True)


def fix_kind(finding):
    return "no" if finding.repair is None else "safe" if finding.repair.safe else "unsafe"
