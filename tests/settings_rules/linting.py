"""Lints and fixes config files in memory."""

import textwrap

from fsdplint.fixing.build import repair
from fsdplint.fixing.edits import edited
from fsdplint_rules.facts import Facts, Job
from fsdplint_rules.judge import judge
from tests.configs.project import ROOT, evidence, place

CURRENT = {"requirements.txt": "accelerate==1.16.0\ntransformers==5.27.1\n"}


def findings(files):
    found = evidence(CURRENT | files)
    return judge(Facts(found.events(), Job(found.versions))).findings


def summary(files):
    return [(finding.code, *place(finding.site), finding.severity) for finding in findings(files)]


def fixed(name, text, **others):
    """The file after its first finding's fix, and whether that is safe; None if there is no fix."""
    data = text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode()
    fix = findings({name: data, **others})[0].fix
    built = fix and repair(fix, locate=None, read=lambda file: data)
    return built and (edited(f"{ROOT}/{name}", data, built.edits), built.safe)
