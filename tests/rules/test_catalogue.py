import string
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from packaging.specifiers import SpecifierSet

from fsdplint_rules import catalogue, pages

ROOT = Path(__file__).parents[2]
SAMPLE = yaml.safe_load(Path(catalogue.CHECKS, "local_grad_clip.yaml").read_text())


def test_every_rule_but_the_linters_own_has_a_check():
    assert set(catalogue.stems(".yaml")) - set(catalogue.stems(".py")) == {
        "analysis_incomplete",
        "unchecked_file",
        "unused_suppression",
    }
    assert set(catalogue.stems(".py")) <= set(catalogue.stems(".yaml"))


@pytest.mark.parametrize("rule", catalogue.rules(), ids=lambda rule: rule.name)
def test_a_rule_is_consistent(rule):
    assert catalogue.names()[rule.code] == rule.name
    assert set(rule.outranks) <= catalogue.names().keys() - {rule.code}
    assert not any(rule.code in catalogue.find(code).outranks for code in rule.outranks)
    for message in rule.messages.values():
        fields = [field for _, field, _, _ in string.Formatter().parse(message.text) if field is not None]
        assert all(field.isidentifier() for field in fields)
        assert all(SpecifierSet(versions) for versions in message.affects.values())


def test_find_takes_a_code_or_a_name():
    assert catalogue.find("fsdp408") is catalogue.find("local-grad-clip") is not None
    assert catalogue.find("FSDP999") is None
    assert catalogue.find("../catalogue") is None


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"sumary": "x"}, "unknown keys: sumary"),
        ({"why": " "}, "`why` must be text"),
        ({"code": "X1"}, "`code` must look like"),
        ({"name": "other"}, "`name` must be the file's name"),
        ({"fix": "maybe"}, "`fix` must be one of"),
        ({"runs": ["always"]}, "`runs` takes"),
        ({"messages": {"a": {"affects": {}}}}, "missing keys: text"),
        ({"messages": {"a": {"text": "x", "affects": {"torch": 2.1}}}}, "`affects` must map"),
    ],
)
def test_a_malformed_rule_is_refused(change, complaint):
    with pytest.raises(catalogue.CatalogueError, match=complaint):
        catalogue.parse(SAMPLE | change, "local_grad_clip")


def test_codes_and_names_need_no_yaml_and_no_checks():
    code = "import sys, fsdplint_rules.catalogue as c; c.names(); print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", code], cwd=ROOT / "rules", capture_output=True, text=True, check=True)
    assert not [name for name in run.stdout.split() if name == "yaml" or ".checks" in name]


def test_the_pages_are_current():
    written = {path.name: path.read_text(encoding="utf-8") for path in (ROOT / "docs/rules").glob("*.md")}
    assert written == pages.pages(), "run `python -m fsdplint_rules.pages docs/rules`"
