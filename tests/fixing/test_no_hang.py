"""Hoists collectives out of random nests of tests, then plays every rank through the old and the new program."""

import contextlib
import itertools
import random
import re
import sys
from types import SimpleNamespace

import pytest

from fsdplint_rules.intents import Hoist
from tests.fixing.sources import Script

COLLECTIVES = ["write(model.state_dict())", "dist.barrier()", "fabric.save(path)", "weights = model.state_dict()"]
CALL = re.compile(r"model.state_dict\(\)|dist.barrier\(\)|fabric.save\(path\)")
WORK = ["write(path)", "print(a)", "path = str(a)", "b = not b", "merge(model)", "write(weights)"]
FIRST = ["rank == 0", "rank == 0 and a", "b and rank == 0", "rank == 0 or a", "not (rank != 0 or b)"]
OTHERS = ["rank != 0", "rank != 0 or a", "rank != 0 and b"]


def block(rng, depth):
    lines = []
    for _ in range(rng.randint(1, 3)):
        kind = rng.random()
        if kind < 0.3:
            lines.append(rng.choice(COLLECTIVES))
        elif kind < 0.6 or depth == 3:
            lines.append(rng.choice(WORK))
        elif kind < 0.7:
            lines += [f"if {rng.choice([*OTHERS, 'a', 'b'])}:", "    " + rng.choice(["return", "continue"])]
        else:
            header = rng.choice([*(f"if {test}:" for test in (*FIRST, "a", "b")), "with torch.no_grad():"])
            clauses = [header, *(rng.choice([[], [], [], ["else:"], ["elif a:"]]) if "if" in header else [])]
            for clause in clauses:
                lines += [clause, *("    " + line for line in block(rng, depth + 1))]
    return lines


def program(rng):
    lines = block(rng, 0) if rng.random() < 0.4 else [f"if {rng.choice(FIRST)}:", *("    " + x for x in block(rng, 1))]
    looping = rng.random() < 0.5
    # A flag that one rank flips would decide about later rounds too, which is a fault of its own.
    lines = [line.replace(*(("b = not b", "pass") if looping else ("continue", "return"))) for line in lines]
    heading = f"def main(rank, a, b, path, weights):\n    {'for step in range(2)' if looping else 'if True'}:\n"
    return heading + "".join(f"        {line}\n" for line in lines)


def play(code, rank, a, b, reached):
    """What one rank does: its collectives, and its other work. `reached` collects the lines that save."""
    collectives, work = [], []

    def gather():
        collectives.append("gather")
        return f"weights after {work.count('merge')} merges"

    def save(path):
        reached.add(sys._getframe(1).f_lineno)
        collectives.append(f"save {path}")
        work.extend([f"save {path}"] * (rank == 0))

    names = {
        "model": SimpleNamespace(state_dict=gather),
        "dist": SimpleNamespace(barrier=lambda: collectives.append("barrier")),
        "fabric": SimpleNamespace(save=save),
        "torch": SimpleNamespace(no_grad=contextlib.nullcontext),
        "write": work.append,
        "merge": lambda model: work.append("merge"),
        "print": lambda value: None,
    }
    exec(code, names)
    names["main"](rank, a, b, "out", None)
    return collectives, work


def hoists(script, text):
    """Names the guards as an analysis would: each rank test that keeps some rank from the call."""
    tests = list(re.finditer(r"rank [=!]= 0", text))
    for call in CALL.finditer(text):
        site = script.site(call[0], text.count(call[0], 0, call.start()))
        guards = [test for test in tests if test.start() < call.start() and governs(text, test.start(), call.start())]
        if guards:
            yield Hoist(site, tuple(script.site(each[0], text.count(each[0], 0, each.start())) for each in guards))


def governs(text, test, call):
    lines = text[text.rfind("\n", 0, test) + 1 : text.find("\n", call)].split("\n")
    depths = [len(line) - len(line.lstrip()) for line in lines]
    ends = [i for i in range(1, len(lines)) if depths[i] <= depths[0] and not lines[i].lstrip().startswith("el")]
    return not ends or any(line.strip() in ("return", "continue") for line in lines[: ends[0]])


@pytest.mark.parametrize("seed", range(4))
def test_every_rank_makes_the_same_collectives_and_the_same_writes_as_before(seed, rounds=100):
    rng, fixed = random.Random(seed), 0
    for _ in range(rounds):
        text = program(rng)
        script = Script(text.encode())
        wanted = list(hoists(script, text))
        # A collective that is under no guard may hang for another reason, such as a flag that one rank flips.
        result = script.fix(*wanted) if wanted and len(wanted) == len(CALL.findall(text)) else None
        if not result:
            continue
        fixed += 1
        new, story = result[0].decode(), f"{text}\n{result[0].decode()}"
        flags, saves = list(itertools.product([True, False], repeat=2)), set()
        first = [play(text, 0, a, b, saves) for a, b in flags]
        for (a, b), (_, work) in zip(flags, first, strict=True):
            other, after = play(text, 1, a, b, set()), [play(new, rank, a, b, set()) for rank in (0, 1)]
            assert after[0][0] == after[1][0], story
            assert after[1][1] == other[1], story
            # Rank 0 joins a save that only other ranks made, and then writes more than it did.
            if len(saves) == text.count("fabric.save") and not any(each.startswith("save") for each in other[0]):
                assert after[0][1] == work, story
    assert fixed >= rounds // 10
