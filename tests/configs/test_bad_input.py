import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fsdplint.configs import Evidence
from fsdplint_rules.facts import Facts, Wrapper
from fsdplint_rules.judge import judge
from tests.configs.project import ROOT, evidence, fsdp, launches, place

CONFIG = "# café 🙂\ndistributed_type: FSDP\nfsdp_config: {é: 1, fsdp_version: 2}\n"
HEAD = "distributed_type: FSDP\n"


def laughs(first, step):
    return (
        HEAD + f"a0: &a0 {first}\n" + "".join(f"a{n}: &a{n} {step.replace('*', f'*a{n - 1} ')}\n" for n in range(1, 60))
    )


@pytest.mark.parametrize(
    "data",
    [
        CONFIG.replace("\n", "\r\n").encode(),
        CONFIG.replace("\n", "\r").encode(),
        CONFIG.encode("utf-8-sig"),
        CONFIG.encode("utf-16"),
        ("\ufeff" + CONFIG).encode("utf-16-be"),
        CONFIG.rstrip().encode(),
    ],
)
def test_encodings_and_line_ends_give_the_same_places(data):
    assert launches({"a.yaml": data}) == launches({"a.yaml": CONFIG})
    span = launches({"a.yaml": data})[0].layout_site.span
    assert (span.row, span.column, span.end_column) == (3, 21, 33)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (laughs("[x, x]", "[*, *, *]"), "more than 100,000 values"),
        (laughs("{x: 1}", "{<<: [*, *], a: *}"), "more than 100,000 values"),
        (HEAD + "a: " + "[" * 200_000, "nest"),
        (HEAD + "fsdp_config:\n\tfsdp_version: 2\n", "line 3"),
    ],
    ids=["aliases", "merges", "nesting", "tab"],
)
def test_a_broken_launcher_config_is_a_problem(text, reason):
    found = evidence({"a.yaml": text})
    ((file, why),) = found.problems
    assert file == f"{ROOT}/a.yaml" and reason in why
    assert found.events() == ()


@pytest.mark.parametrize(
    "text",
    [
        HEAD + "{% if big %}\nfsdp_config:\n  fsdp_version: 2\n{% endif %}\n",
        fsdp(state_dict_type="{{ kind }}", version="${oc.env:V}", min_num_params="$N", offload_params="!ref <x>"),
        fsdp(state_dict_type="<YOURS>", auto_wrap_policy="???", transformer_layer_cls_to_wrap="A"),
        HEAD + "loop: &loop {again: *loop}\nwhen: 2020-13-45\nbig: " + "9" * 5000,
        "kind: Job\nspec: [fsdp, distributed_type, strategy\n",
        "- distributed_type: FSDP\n",
        "actor:\n  fsdp_config: {wrap_policy: 1, param_offload: true}\nfsdp_config: {fsdp_size: 8}\n",
        "",
    ],
    ids=["jinja", "values", "placeholders", "odd", "broken", "list", "unrelated", "empty"],
)
def test_templated_or_unrelated_yaml_is_no_error(text):
    found = evidence({"a.yaml": text, "b.json": b"\xff\x00fsdp"})
    assert (found.problems, judge(Facts(found.events())).findings) == ((), ())


@pytest.mark.parametrize(
    ("name", "data", "reason"),
    [
        ("a.yaml", CONFIG.encode("latin-1", "replace"), "line 1 is not valid UTF-8"),
        ("a.yaml", b"lr: $LR\nfsdp: full_shard  # caf\xe9\n", "line 2 is not valid UTF-8"),
        ("ds.json", b'{"zero_optimization": {"stage": 3},\n"name": "caf\xe9"}', "line 2 is not valid UTF-8"),
        ("requirements.txt", "numpy\n".encode("utf-16") + b"torch==2.1\n", "line 2 is not valid UTF-16"),
    ],
)
def test_a_file_whose_bytes_are_no_text_is_a_problem(name, data, reason):
    ((file, why),) = evidence({name: data, "menu.yaml": b"caf\xe9: 1\n"}).problems
    assert file == f"{ROOT}/{name}" and reason in why


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_scripts_and_requirements_as_they_are_saved(encoding):
    files = {"run.sh": "torchrun train.py  # café\r\n", "requirements.txt": "torch==2.1.0  # café\r\n"}
    found = evidence({name: text.encode(encoding) for name, text in files.items()})
    assert (found.problems, str(found.versions["torch"])) == ((), "==2.1.0")
    assert found.launches(f"{ROOT}/train.py")[0].distributed


@pytest.mark.parametrize(
    "entry",
    [
        json.dumps({"project": "llama 🦙"})[1:-1],
        '"name": "\x7f\x85\u2028 // # \\" \\/"',
        f'"{"k" * 2000}"\n\t:\t1e3',
        "// a comment's \"\n/* and */ bare: 'quoted', \"list\": [1, 2,]",
    ],
    ids=["emoji", "controls", "long key", "hjson"],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_json_that_is_not_yaml(entry, encoding):
    config = f'{{{entry},\n"zero_optimization": {{"stage": 3}}}}'
    launcher = "distributed_type: DEEPSPEED\ndeepspeed_config: {deepspeed_config_file: ds.json}\n"
    (launch,) = launches({"a.yaml": launcher, "ds.json": config.encode(encoding)})
    assert launch.wrapper is Wrapper.ZERO3
    assert place(launch.site) == ("ds.json", config.count("\n") + 1)


def test_a_deepspeed_config_that_is_cut_is_a_problem():
    cut = '{"zero_optimization": {"stage": 3},\n"bf16": {'
    found = evidence({"ds.json": cut, "template.json": cut + "{{ rest }}", "data.json": '{"rows": ['})
    assert found.problems == ((f"{ROOT}/ds.json", "not valid JSON: line 2: Expecting `}`"),)


def test_anchors_and_merges_are_followed():
    text = "base: &base {fsdp_version: 2, a: 1}\n" + HEAD + "fsdp_config:\n  <<: *base\n  a: 2\n"
    assert launches({"a.yaml": text})[0].wrapper is Wrapper.FSDP2


@pytest.mark.parametrize(
    "text",
    [
        "A=xy\n" + "A=$A$A\n" * 80,
        'A=\'eval "$A"; eval "$A"\'\neval "$A"\n',
        "x=" + "$(" * 3000 + "\n",
        '"' + "$(a)" * 60,
    ],
    ids=["doubling", "recursion", "unclosed", "quote"],
)
def test_runaway_scripts_end(text):
    (launch,) = launches({"run.sh": f"torchrun train.py\n{text}"})
    assert launch.distributed


PIECES = (
    *(
        "accelerate launch",
        "torchrun",
        "python",
        "-m",
        "train.py",
        "--config_file",
        "a.yaml",
        "--fsdp",
        "--fsdp_version",
    ),
    *(
        "--fsdp_config",
        "--use_fsdp",
        "--save_only_model",
        "trainer.strategy",
        "A",
        "$A",
        "${A:-",
        "eval",
        "bash -c",
        "if",
    ),
    *(
        "fi",
        "for",
        "cd",
        "export",
        "<<",
        "fsdp_config:",
        "fsdp_version:",
        "defaults:",
        "trainer:",
        "strategy:",
        "&a",
        "*a",
    ),
    *" \n\n\\\"'(){}[]=;|#:-,2",
)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), max_size=25), st.sampled_from([" ", ""]))
def test_any_text_gives_places_inside_its_file(pieces, glue):
    text = glue.join(pieces)
    files = {"run.sh": f"accelerate launch --use_fsdp {text}", "Makefile": text, "a.yaml": HEAD + text}
    found = evidence({name: content.encode() for name, content in files.items()})
    sites = [launch.site for launch in found.launches(f"{ROOT}/train.py")]
    sites += [finding.site for finding in judge(Facts(found.events())).findings]
    for site in filter(None, sites):
        assert site.span.end_row <= files[site.file.removeprefix(f"{ROOT}/")].count("\n") + 1


def test_nothing_is_read_before_it_is_needed():
    read = []
    found = Evidence(ROOT, [f"{ROOT}/a.yaml", f"{ROOT}/train.py"], read.append)
    assert read == []
    assert (found.events(), found.launches(f"{ROOT}/train.py"), found.versions) == ((), (), {})
    assert read == [f"{ROOT}/a.yaml"]


def test_the_fingerprint_follows_what_answers_depend_on():
    files = {"a.yaml": CONFIG, "run.sh": "torchrun fit.py"}
    base = evidence(files).fingerprint
    assert evidence({**files, "train.py": "x = 1", "new.py": ""}).fingerprint == base
    changes = [{"a.yaml": HEAD}, {"fit.py": ""}, {"requirements.txt": "torch==2"}]
    others = [evidence(files | change) for change in changes] + [evidence(files, sharding="ddp")]
    assert len({base, *(other.fingerprint for other in others)}) == 5
