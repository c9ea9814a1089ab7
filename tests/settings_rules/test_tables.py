"""Holds the tables against the installed Accelerate and Transformers, by giving them every key and value."""

import json
from importlib.metadata import version
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from fsdplint.configs import documents, resolved
from fsdplint.configs.launch import Launch
from fsdplint_rules.facts import At, Configured, Facts, Job
from fsdplint_rules.judge import judge
from fsdplint_rules.settings.tables import table
from tests.ranks import run

VERSIONS = {name: SpecifierSet(f"=={version(name)}") for name in ("accelerate", "transformers")}
READERS = ("launcher", "trainer", "plugin")
SAMPLES = {
    "boolean": [True, False, "false", "maybe", "FULL_SHARD", "SHARD_GRAD_OP", "HYBRID_SHARD"],
    "truth": [True, False],
    "integer": [1000, "1000", "1e8", 1e8],
    "names": ["A,B"],
    "pattern": ["a.*"],
    "any": [],
}
STOPS = ("stops a", "raises", "not yet implemented")


def keys(reader):
    installed = Version(version(table(reader).library))
    return [key for key in table(reader).keys if key.covers(installed) and not key.name.startswith(("top.", "xla"))]


def settings_with(reader, fsdp_version, name, value):
    settings = {"fsdp_version": fsdp_version, "fsdp_version" if name == "version" else name: value}
    if name == "min_num_params" or name.startswith("transformer"):
        settings["auto_wrap_policy"] = "SIZE_BASED_WRAP" if name == "min_num_params" else "TRANSFORMER_BASED_WRAP"
    return reader, settings


def samples(key):
    if key.type != "choice":
        return SAMPLES[key.type]
    return key.values if key.name == "version" else [*key.values, key.values[0].lower(), "OTHER"]


def cases():
    for reader in READERS:
        for fsdp_version in (1, 2):
            yield reader, {"fsdp_version": fsdp_version}
            for key in keys(reader):
                yield from (settings_with(reader, fsdp_version, key.name, value) for value in samples(key))
            yield from ((reader, {"fsdp_version": fsdp_version, name: True}) for name in table(reader).foreign)
    for fsdp_version in (1, 2):
        for word in ("full_shard auto_wrap", "FULL_SHARD", "shard_grad_op offload", "hybrid_shard", "no_shard", "x"):
            yield "trainer", {"fsdp_version": fsdp_version, "fsdp": word}
    yield from ((reader, {}) for reader in READERS)


def options_of(reader, settings):
    inner = {key: value for key, value in settings.items() if key != "fsdp"}
    outer = {"launcher": {"distributed_type": "FSDP"}, "trainer": {"fsdp": settings.get("fsdp", True)}}
    document = {**outer[reader], "fsdp_config": inner} if reader in outer else inner
    return documents.parse("/a.json", json.dumps(document).encode()).children


def findings(reader, settings):
    return judge(Facts([Configured(At(), reader, options_of(reader, settings))], Job(VERSIONS))).findings


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    folder, given = tmp_path_factory.mktemp("settings"), list(cases())
    (folder / "cases.json").write_text(json.dumps(given))
    job = run(folder, Path(__file__).parent / "programs" / "read_settings.py", ranks=1, family="accelerate")
    assert job.ok, job
    results = json.loads((folder / "results.json").read_text())
    return results | {"cases": [(*case, outcome) for case, outcome in zip(given, results["outcomes"], strict=True)]}


def baseline(real, reader, settings):
    plain = {"fsdp_version": settings["fsdp_version"]}
    return next(outcome for who, given, outcome in real["cases"] if (who, given) == (reader, plain))


def test_the_names(real):
    assert {key.name for key in keys("launcher") if key.flag} == set(real["flags"])
    assert {key.name for key in keys("plugin")} <= {name.removeprefix("fsdp_") for name in real["keywords"]}


def test_a_finding_says_that_the_job_stops_exactly_when_the_reader_raises(real):
    wrong = []
    for reader, settings, outcome in real["cases"]:
        errors = [finding.message for finding in findings(reader, settings) if finding.severity == "error"]
        if any(word in message for message in errors for word in STOPS) != ("error" in outcome):
            wrong.append((reader, settings, outcome.get("error"), errors))
    assert not wrong, "\n".join(map(str, wrong))


def test_what_is_called_dropped_or_ignored_changes_nothing(real):
    dead = 0
    for reader, settings, outcome in real["cases"]:
        if any("drops it" in f.message or "silently loses" in f.message for f in findings(reader, settings)):
            unused = (
                {"reshard_after_forward": None, "cpu_offload": None}
                if "fsdp" in settings
                else {"reshard_after_forward": None}
            )
            assert outcome | unused == baseline(real, reader, settings) | unused, (reader, settings)
            dead += 1
    assert dead > 20


@pytest.mark.parametrize("reader", READERS)
def test_every_key_is_read(real, reader):
    for key in keys(reader):
        tried = [(given, outcome) for who, given, outcome in real["cases"] if who == reader and key.name in given]
        assert key.name == "version" or any(outcome != baseline(real, reader, given) for given, outcome in tried), key


def test_the_settings_in_effect(real):
    for reader, settings, outcome in real["cases"]:
        if "error" in outcome:
            continue
        options = options_of(reader, settings)
        if reader == "launcher":
            launch = resolved.of_launcher(options, VERSIONS, None)
        else:
            of_call = resolved.of_trainer if reader == "trainer" else resolved.of_plugin
            launch = of_call(options, Launch(), VERSIONS, complete=True)
        wrapper = (
            "DDP"
            if (outcome["fsdp_version"], outcome["sharding_strategy"]) == ("1", "NO_SHARD")
            else f"FSDP{outcome['fsdp_version']}"
        )
        truth = {"True": True, "1": True, "False": False, "0": False, "None": None}
        policy = next(
            (
                name
                for word, name in (("size_", "size"), ("transformer_", "classes"))
                if word in outcome["auto_wrap_policy"]
            ),
            "none",
        )
        assert (launch.wrapper.name, launch.policy) == (wrapper, policy), (reader, settings)
        assert outcome["state_dict_type"].startswith(launch.layout.name.replace("FLAT", "LOCAL")), (reader, settings)
        assert launch.use_orig_params == truth[outcome["use_orig_params"]], (reader, settings)
        assert launch.ram_efficient == truth[outcome["cpu_ram_efficient_loading"]], (reader, settings)
