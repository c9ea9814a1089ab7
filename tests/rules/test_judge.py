"""The judge on hand-built facts, as the guard gives them."""

import pytest
from packaging.specifiers import SpecifierSet

from fsdplint_rules.conditions import Rank, Test, holds, only
from fsdplint_rules.facts import (
    At,
    Facts,
    Foreign,
    Framework,
    Item,
    Job,
    Layout,
    Load,
    Model,
    Optimizer,
    Path,
    Save,
    Scheduler,
    Sink,
    State,
    Wrapper,
)
from fsdplint_rules.judge import judge
from fsdplint_rules.places import Site
from fsdplint_rules.versions import Exposure, exposure

ITEM, SAVE, GUARD, CALL, OTHER_CALL, WRAP = (Site("/train.py", node) for node in range(6))
SHARDED = Model(1, Wrapper.FSDP1, wrap_site=WRAP)
ON_WRAPPER = Scheduler(3, Optimizer(2, framework=Framework.FABRIC))


def save(value, sink=Sink.TORCH, hparam=False, **at):
    return Save(At(SAVE, **at), sink, (Item(value, 'state["a"]', ("a",), ITEM, hparam=hparam),), Path("last.pt"))


def job(**versions):
    return Job({library: SpecifierSet(declared) for library, declared in versions.items()})


def test_notes_show_the_guard_the_save_the_wrap_and_the_calls():
    (finding,) = judge(Facts([save(SHARDED, when=only(Rank.MAIN), guards=(GUARD,), chain=(CALL,))])).findings
    assert (finding.code, finding.severity, finding.site) == ("FSDP101", "error", ITEM)
    assert [note.site for note in finding.related] == [GUARD, SAVE, WRAP, CALL]
    assert "rank 0" in finding.related[0].message


def test_an_assumption_makes_a_warning_and_is_named():
    (finding,) = judge(Facts([save(SHARDED, assumptions=("the flag is set",))])).findings
    assert finding.severity == "warning"
    assert "the flag is set" in finding.message


def test_of_two_call_chains_the_surer_is_reported():
    events = [save(SHARDED, chain=(CALL,), assumptions=("a guess",)), save(SHARDED, chain=(OTHER_CALL, CALL))]
    (finding,) = judge(Facts(events)).findings
    assert finding.severity == "error"
    assert OTHER_CALL in [note.site for note in finding.related]


@pytest.mark.parametrize(
    ("event", "code"),
    [
        (save(ON_WRAPPER), "FSDP103"),
        (save(Scheduler(3, Optimizer(2))), "FSDP102"),
        (save(SHARDED, hparam=True), "FSDP104"),
        (save(Model(1, Wrapper.NONE), hparam=True), "FSDP101"),
        (save(State(4, Model(1, Wrapper.FSDP1, bypassed=True), Layout.FLAT)), "FSDP107"),
    ],
)
def test_the_most_specific_rule_reports_a_cause(event, code):
    load = Load(At(CALL, order=1), 9, Sink.TORCH, path=Path("last.pt"), weights_only=True)
    assert [finding.code for finding in judge(Facts([event, load])).findings] == [code]


def test_facts_whose_conditions_never_meet_are_unrelated():
    flag = holds(Test())
    event = Save(At(SAVE, when=flag), Sink.TORCH, (Item(SHARDED, site=ITEM, when=~flag),))
    assert judge(Facts([event])).findings == ()


@pytest.mark.parametrize(
    ("declared", "severities", "fixed"),
    [("==2.0.9", ["error"], 0), ("==2.6.6", [], 1), (">=2.1", [], 1), (">=2.0", ["warning"], 0), ("", ["warning"], 0)],
)
def test_versions_decide_between_error_warning_and_fixed(declared, severities, fixed):
    verdict = judge(Facts([save(ON_WRAPPER, Sink.FABRIC)], job(lightning=declared)))
    assert [finding.severity for finding in verdict.findings] == severities
    assert len(verdict.fixed_in_version) == fixed


def test_live_findings_have_a_path_and_neither_site_nor_fix():
    items = (Item(SHARDED, 'state["a"]', ("a",)), Item(SHARDED, 'state["b"]', ("b",)))
    facts = Facts([Save(At(), Sink.TORCH, items)])
    found = judge(facts, runtime=True).findings
    assert [(finding.path, finding.site, finding.fix) for finding in found] == [(i.path, None, None) for i in items]
    assert all(finding.path in finding.message for finding in found)
    assert judge(facts).findings == ()


def test_a_value_with_no_reader_in_view_is_a_risk_only_on_live_objects():
    facts = Facts([save(Foreign("argparse.Namespace"))])
    assert judge(facts).findings == ()
    assert [(f.code, f.severity) for f in judge(facts, runtime=True).findings] == [("FSDP108", "warning")]


@pytest.mark.parametrize(
    ("declared", "affected", "expected"),
    [
        ("==2.0.1+cu118", "<2.1", Exposure.IN_USE),
        ("==2.0.*", "<2.1", Exposure.IN_USE),
        ("~=2.0.8", "<2.0.9", Exposure.ALLOWED),
        (">=1.12,<2.1", ">=1.13,<2.1", Exposure.IN_USE),
        (">=2.0", "<2.1", Exposure.ALLOWED),
        (">=2.0", ">=2.6", Exposure.IN_USE),
        ("<2.6", ">=2.6", Exposure.RULED_OUT),
        ("==2.6.0.dev20241112", ">=2.6", Exposure.IN_USE),
        (">3,<2", "<2.1", Exposure.RULED_OUT),
        ("===custom", ">=2.6", Exposure.IN_USE),
    ],
)
def test_the_version_in_use_is_the_newest_allowed(declared, affected, expected):
    assert exposure(job(torch=declared), {"torch": affected}) is expected
