"""Projects that exist only in memory."""

import textwrap

from fsdplint.configs import Evidence

ROOT = "/project"


def evidence(files, **settings):
    """`files` maps relative paths to text, which is dedented, or to bytes. `train.py` is always there."""
    contents = {
        f"{ROOT}/{name}": data if isinstance(data, bytes) else textwrap.dedent(data).lstrip("\n").encode()
        for name, data in {"train.py": "", **files}.items()
    }
    return Evidence(ROOT, sorted(contents), contents.get, **settings)


def launches(files, script="train.py", **settings):
    return evidence(files, **settings).launches(f"{ROOT}/{script}")


def fsdp(**keys):
    """An Accelerate config."""
    return "distributed_type: FSDP\nfsdp_config:\n" + "".join(f"  fsdp_{key}: {value}\n" for key, value in keys.items())


def place(site):
    return site.file.removeprefix(f"{ROOT}/"), site.span.row
