from pathlib import Path

import libcst
import pytest

from fsdplint_rules import catalogue
from tests.rules.markdown import CURRENT, Project, examples, fix_kind, with_imports

EXAMPLES = [one for document in sorted(Path(__file__).with_name("data").glob("*.md")) for one in examples(document)]
# The linter's own two rules and the settings rules are tested with the code that reports them.
PROGRAM_RULES = [rule for rule in catalogue.rules() if rule.code[4] not in "05" and "static" in rule.runs]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_example(example, tmp_path):
    project = Project(tmp_path, example.files, example.name.partition(":")[0])
    found, markers = project.check(), example.markers()
    assert sorted(map(project.key, found)) == sorted(markers), [finding.message for finding in found]
    for finding in found:
        assert markers[project.key(finding)] in (None, fix_kind(finding)), finding
    if any(finding.repair for finding in found):
        _fixes_converge(project, example)


def test_a_forgotten_best_metric_points_to_where_it_starts(tmp_path):
    example = next(each for each in EXAMPLES if each.name.endswith("the best accuracy decides on a copy"))
    (finding,) = Project(tmp_path, example.files, "state-not-restored").check()
    lines = example.files["main.py"].splitlines()
    assert "best = 0" in [lines[note.span.row - 1] for note in finding.related]


def _fixes_converge(project, example):
    result = project.fix()
    texts = {file: data.decode() for file, data in result.overlay.items()}
    for file, text in texts.items():
        if file.endswith(".py"):
            libcst.parse_module(text)
    assert project.check(result.overlay) == result.remaining, "a fix was offered, but did not remove its finding"
    assert not any(finding.repair for finding in result.remaining)
    lines = iter(line.split("  # ")[0].strip() for text in texts.values() for line in text.splitlines())
    for wanted in example.fixed:
        assert wanted.strip() in lines, "\n".join(texts.values())


@pytest.mark.parametrize("rule", PROGRAM_RULES, ids=lambda rule: rule.name)
def test_the_page_shows_a_bad_and_a_good_program(rule, tmp_path):
    def codes(folder, code):
        pin = code.removeprefix("# with ").partition("\n")[0] if code.startswith("# with ") else CURRENT
        files = {"main.py": with_imports(code + "\n"), "requirements.txt": pin}
        return {finding.code for finding in Project(tmp_path / folder, files, rule.name).check()}

    assert codes("bad", rule.bad) == {rule.code}
    assert codes("good", rule.good) == set()


@pytest.mark.parametrize("rule", PROGRAM_RULES, ids=lambda rule: rule.name)
def test_each_rule_has_hazards_lookalikes_and_the_fixes_it_claims(rule):
    own = [example.markers() for example in EXAMPLES if example.name.startswith(f"{rule.name}:")]
    fixes = [fix for markers in own for (_, _, code, _), fix in markers.items() if code == rule.code]
    assert len(fixes) >= 2
    assert {} in own
    claimed = {"none": set(), "safe": {"safe"}, "unsafe": {"unsafe"}, "mixed": {"safe", "unsafe"}}[rule.fix]
    shown = set(fixes) - {None, "no"}
    assert shown <= claimed
    assert bool(shown) == bool(claimed)
