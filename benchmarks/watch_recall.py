"""How many faulty programs `watch()` diagnoses, and whether it leaves their correct twins alone.

    python -m benchmarks.watch_recall [CASES] [--only REGEX] [--twin bad|good] [--compare] [--verbose]

Without CASES it runs the programs of tests/proofs. CASES is a folder with `<family>/<name>/{case.yaml,bad/,good/}`.
Programs that need other library versions, or a library that is not installed, are left out.
"""

import argparse
import hashlib
import importlib.util
import re
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import yaml

from fsdplint_rules import catalogue
from tests import ranks
from tests.proofs.catalogue import proofs

WATCH = "from fsdplint.runtime import watch; watch()\n"
SEED = "import os, random, torch; torch.manual_seed(int(os.environ['RANK'])); random.seed(0)\n"
FAMILIES = {"huggingface": "accelerate", "lightning": "lightning", "snippets": "lightning"}
# DCP's index holds a random identifier, and the others hold times or the states of unseeded generators.
UNREPEATABLE = re.compile(r"\.metadata|random_states|rng_state|trainer_state|training_args|events\.out")


@dataclass(frozen=True)
class Case:
    name: str
    code: str | None
    twins: dict[str, dict[str, str]]  # "bad" and "good": the text of each file
    launch: dict[str, object]


def own_cases():
    for proof in proofs():
        if not proof.pinned:
            launch = {"ranks": proof.ranks, "nodes": proof.nodes, "family": proof.family, "config": proof.config}
            yield Case(str(proof), catalogue.find(proof.rule).code, {"bad": proof.bad(), "good": proof.good()}, launch)


def cases_in(folder):
    for file in sorted(folder.glob("*/*/case.yaml")):
        about, home, group = yaml.safe_load(file.read_text()), file.parent, file.parent.parent
        twins = {twin.name: texts(twin) for twin in home.iterdir() if twin.is_dir()}
        if "ranks" not in about or "requirements.txt" in twins["good"]:
            continue
        words = about.get("run", "main.py").split()
        family = FAMILIES.get(about.get("family", group.name), "torch")
        launch = {"ranks": about["ranks"], "family": family, "script": words[-1]}
        if "--config" in words:
            launch["config"] = words[words.index("--config") + 1]
        for files in twins.values():
            files.setdefault(words[-1], texts(group).get(words[-1], ""))
        if "import deepspeed" in twins["good"][words[-1]]:
            launch["family"] = "deepspeed"
        yield Case(f"{group.name}/{home.name}", about.get("rule"), twins, launch)


def texts(folder):
    return {file.name: file.read_text() for file in folder.iterdir() if file.is_file()}


def run(case, twin, prelude, folder, python):
    """The job, and a digest of each file that it wrote."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name, text in case.twins[twin].items():
        (folder / name).write_text(text)
    patience = {"timeout": 6, "limit": 30} if twin == "bad" else {}
    job = ranks.run(folder, prelude=SEED + prelude, python=python, **case.launch, **patience)
    files = (file for file in folder.rglob("*") if file.is_file() and not UNREPEATABLE.search(file.name))
    return job, {str(file.relative_to(folder)): hashlib.sha256(file.read_bytes()).digest() for file in files}


def judge(case, twin, folder, options):
    """What is wrong, or None; and the job."""
    job, files = run(case, twin, WATCH, folder, options.python)
    codes = sorted(set(re.findall(r"fsdplint (FSDP\d+)", job.output)))
    if "fsdplint: the check" in job.output:
        return "a check failed", job
    if twin == "bad":
        return None if case.code in codes else f"wanted {case.code}, got {', '.join(codes) or 'nothing'}", job
    if codes or not job.ok:
        return f"warned of {', '.join(codes)}" if codes else "failed", job
    plain = run(case, twin, "", folder, options.python)[1] if options.compare else files
    changed = sorted({name for name, _ in files.items() ^ plain.items()})
    return f"wrote {', '.join(changed)} differently" if changed else None, job


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="?", type=Path)
    parser.add_argument("--only", default="", help="a regular expression on a case's name")
    parser.add_argument("--twin", choices=("bad", "good"))
    parser.add_argument("--compare", action="store_true", help="also run good programs unwatched, and compare files")
    parser.add_argument("--python", default=sys.executable, help="the interpreter that runs the programs")
    parser.add_argument("--verbose", action="store_true", help="print every finding, and the output of every miss")
    options = parser.parse_args()
    results = {"bad": [], "good": []}
    with tempfile.TemporaryDirectory() as scratch:
        for case in cases_in(options.cases) if options.cases else own_cases():
            missing = case.launch["family"] == "deepspeed" and not importlib.util.find_spec("deepspeed")
            if not re.search(options.only, case.name) or (missing and options.python == sys.executable):
                continue
            for twin in sorted(case.twins.keys() & ({options.twin} if options.twin else results)):
                wrong, job = judge(case, twin, Path(scratch, "job"), options)
                results[twin].append(not wrong)
                if wrong:
                    print(f"{twin:4}  {case.name}: {wrong}", job if options.verbose else "", flush=True)
                elif options.verbose and twin == "bad":
                    print("found", case.name, *re.findall(r"\n?[^/\n]*: fsdplint FSDP.*", job.output), flush=True)
    print(f"bad programs given the right code: {sum(results['bad'])} of {len(results['bad'])}")
    print(f"good programs that ran unwarned, to the same result: {sum(results['good'])} of {len(results['good'])}")


if __name__ == "__main__":
    main()
