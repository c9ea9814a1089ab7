"""Programs whose tests the interpreter cannot decide: path conditions, and the values that depend on them."""

import itertools
import textwrap
from types import SimpleNamespace

import pytest

from fsdplint_rules.conditions import ALWAYS, NEVER
from tests.interpreter.walking import UNKNOWN, execute, walk, write

OUTSIDE = "import elsewhere\ncfg = elsewhere.read()\n"
# Each is run with CPython for every value of the flags, and walked once with none of them known.
BRANCHING = {
    "nested tests": """
        result = "neither"
        if cfg.a:
            result = "a"
            if cfg.b:
                result = "both"
        elif cfg.b:
            result = "b"
    """,
    "a later test of the same flag": """
        kind = "sharded" if cfg.a else "whole"
        result = None
        if cfg.a and cfg.b:
            result = kind
    """,
    "a test of a value that a flag chose": """
        kind = "sharded" if cfg.a else "whole"
        result = 1 if kind == "sharded" else 2 if cfg.b else 3
    """,
    "early returns": """
        def pick():
            if cfg.a:
                return "a"
            if not cfg.b:
                return
            return "b"
        result = pick()
    """,
    "a write after an early return": """
        result = {"written": False}
        def work():
            if cfg.a or cfg.b:
                return
            result["written"] = True
        work()
    """,
    "entries that come and go": """
        result = {"old": 1}
        if cfg.a:
            result["new"] = 2
        if cfg.b:
            del result["old"]
    """,
    "a test for such an entry": """
        state = {}
        if cfg.a:
            state["key"] = 1
        result = ["key" in state, state.get("key", "default")]
    """,
    "a write through either of two objects": """
        one, two = {"value": 0}, {"value": 0}
        (one if cfg.a else two)["value"] = 1
        result = [one, two]
    """,
    "a call of either of two functions": """
        def one():
            return 1
        def two():
            return 2
        result = (one if cfg.a else two)()
    """,
    "a method of either of two classes": """
        class One:
            def name(self):
                return "one"
        class Two:
            def name(self):
                return "two"
        made = One() if cfg.a else Two()
        result = [made.name(), isinstance(made, One)]
    """,
    "a global": """
        result = "old"
        def change():
            global result
            result = "new"
        if cfg.a:
            change()
    """,
    "an operand that may not be evaluated": """
        result = {"called": False}
        def call():
            result["called"] = True
        cfg.a and not cfg.b and call()
    """,
    "either of two context managers": """
        from contextlib import contextmanager, nullcontext
        state = {"inside": False}
        @contextmanager
        def block():
            state["inside"] = True
            yield
            state["inside"] = False
        with block() if cfg.a else nullcontext():
            seen = state["inside"]
        result = [seen, state["inside"]]
    """,
    "an attribute": """
        class Box:
            def __init__(self):
                self.value = "first"
        box = Box()
        if cfg.a:
            box.value = "second"
        result = box.value
    """,
    "an append": """
        result = ["always"]
        if cfg.a:
            result.append("sometimes")
    """,
}


@pytest.fixture
def walked(tmp_path):
    def walked(*parts):
        write(tmp_path, {"main.py": OUTSIDE + "\n".join(map(textwrap.dedent, parts))})
        return walk(tmp_path)

    return walked


@pytest.mark.parametrize("name", BRANCHING)
def test_one_walk_agrees_with_every_run(name, walked, tmp_path):
    end = walked(BRANCHING[name], "a, b = cfg.a, cfg.b")
    write(tmp_path, {"main.py": BRANCHING[name]})
    for a, b in itertools.product((False, True), repeat=2):
        when = (end.truth("a") if a else ~end.truth("a")) & (end.truth("b") if b else ~end.truth("b"))
        assert end.value("result", when) == execute(tmp_path, cfg=SimpleNamespace(a=a, b=b))["result"], (a, b)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("cfg.a", "not not cfg.a"),
        ("cfg.a", "bool(cfg.a)"),
        ("cfg.a", "getattr(cfg, 'a')"),
        ("cfg.a", "True if cfg.a else False"),
        ("cfg.a", "(lambda options: options.a)(cfg)"),
        ("cfg.a", "{'flag': cfg.a}['flag']"),
        ("cfg.a", "cfg.a and cfg.b or cfg.a and not cfg.b"),
        ("cfg.a and cfg.b", "cfg.b and cfg.a"),
        ("cfg.a and cfg.b", "all([cfg.a, cfg.b])"),
        ("cfg.a or cfg.b", "any(flag for flag in (cfg.a, cfg.b))"),
        ("not (cfg.a or cfg.b)", "not cfg.a and not cfg.b"),
        ("cfg.deep.flag", "(lambda part: part.flag)(cfg.deep)"),
        ("cfg['a']", "cfg['a']"),
        ("cfg.path is None", "not cfg.path is not None"),
        ("cfg.path is None", "None is cfg.path"),
        ("cfg.mode == 'x'", "'x' == cfg.mode"),
        ("cfg.mode != 'x'", "not cfg.mode == 'x'"),
        ("cfg.mode in ('x', 'y')", "cfg.mode == 'y' or cfg.mode == 'x'"),
        ("cfg.mode not in ['x']", "cfg.mode != 'x'"),
        ("cfg.n > 1", "1 < cfg.n"),
        ("cfg.n > 1", "not cfg.n <= 1"),
        ("cfg.n > 1", "cfg.n >= 2"),
        ("cfg.n > 100", "not 100 >= cfg.n"),
        ("cfg.n < cfg.m", "cfg.m > cfg.n"),
        ("cfg.n == cfg.m", "not cfg.m != cfg.n"),
        ("cfg.n % cfg.m == 0", "0 == cfg.n % cfg.m"),
    ],
)
def test_two_spellings_are_one_condition(one, other, walked):
    end = walked(f"one = {one}", f"other = {other}")
    assert end.truth("one") is end.truth("other")
    assert end.truth("one") not in (ALWAYS, NEVER)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("cfg.mode == 'x'", "cfg.mode == 'y'"),
        ("cfg.mode == 'x'", "not cfg.mode"),
        ("cfg.path is None", "cfg.path"),
        ("cfg.n > 1", "cfg.n == 1"),
        ("cfg.n > 2", "cfg.n < 1"),
    ],
)
def test_conditions_that_exclude_each_other(one, other, walked):
    end = walked(f"one = {one}", f"other = {other}")
    assert NEVER not in (end.truth("one"), end.truth("other"))
    assert not end.truth("one").meets(end.truth("other"))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("cfg.a", "cfg.b"),
        ("cfg.one.flag", "cfg.two.flag"),
        ("cfg['a']", "cfg['b']"),
        ("cfg.a == 'x'", "cfg.b == 'x'"),
        ("cfg.ask('a')", "cfg.ask('b')"),
    ],
)
def test_conditions_that_say_nothing_of_each_other(one, other, walked):
    end = walked(f"one = {one}", f"other = {other}")
    first, second = end.truth("one"), end.truth("other")
    assert all(a.meets(b) for a in (first, ~first) for b in (second, ~second))


@pytest.mark.parametrize("leave", ["return", "raise ValueError", "sys.exit(1)"])
def test_what_follows_a_way_out_is_on_the_other_paths(leave, walked):
    program = f"""
        import sys
        a, reached = cfg.a, False
        def work():
            global reached
            if cfg.a:
                {leave}
            reached = True
        work()
    """
    end = walked(program)
    assert end.value("reached", ~end.truth("a")) is True
    assert not end.run.survives(end.run.pc & end.truth("a") & end.truth("reached"))


def test_a_write_replaces_what_was_known_of_a_flag(walked):
    end = walked("before = cfg.a", "cfg.a = not cfg.a", "after = cfg.a")
    assert end.truth("after") is ~end.truth("before")


def test_unknown_code_may_raise_or_not(walked):
    program = """
        handled = finished = False
        try:
            elsewhere.work()
        except OSError:
            handled = True
        else:
            finished = True
    """
    end = walked(program)
    assert end.truth("handled").needs_failure
    assert end.value("finished", ~end.truth("handled")) is True


@pytest.mark.parametrize("header", ["for item in cfg.items:", "while elsewhere.more():"])
def test_a_loop_of_unknown_length_is_entered(header, walked):
    assert walked("entered = False", f"{header} entered = True").truth("entered").possible


def test_a_counter_is_not_known_after_such_a_loop(walked):
    assert walked("step = 0", "for item in cfg.items:\n    step += 1").value("step") is UNKNOWN


def test_endless_recursion_ends(walked):
    end = walked("def again(n):\n    return again(n + 1)", "result = again(0)", "after = 'reached'")
    assert (end.value("result"), end.value("after")) == (UNKNOWN, "reached")
