"""A job that cannot be rehearsed gets its reason, and the next thing to try."""

import pytest

from tests.rehearsal.asking import ask, kinds, opt_in, rehearse, write


@pytest.mark.parametrize(
    ("source", "reason", "advice"),
    [
        ("import flash_attn_9.ops", "No module named 'flash_attn_9'", "--stub flash_attn_9"),
        ("open('data/train.bin')", "FileNotFoundError", "--link PATH"),
        ("import socket; socket.getaddrinfo('hub.invalid', 443)", "reaches no other host", "not hub.invalid"),
        ("import argparse; argparse.ArgumentParser().parse_args(['-x'])", "refuses its command line", "arguments"),
        ("print('done')", "was seen to import torch", "PYTHONPATH"),
        ("import torch; torch.nn.Linear(200_000, 200_000)", "too large for this machine", "tiny model"),
    ],
)
def test_a_job_that_does_not_start(tmp_path, source, reason, advice):
    write(tmp_path, "train.py", source)
    report = rehearse(tmp_path, "python train.py")
    assert (report["verdict"], report["faults"], report["compared"]) == ("inconclusive", [], [])
    assert reason in report["obstacle"]["reason"]
    assert advice in report["obstacle"]["advice"]


def test_a_folder_with_too_many_entries(tmp_path):
    for index in range(10_001):
        (tmp_path / f"{index}.png").touch()
    assert "over 10,000 entries" in rehearse(tmp_path, "true")["obstacle"]["reason"]


def test_a_job_that_saves_too_rarely(tmp_path):
    obstacle = rehearse(tmp_path, "python single.py --every 100000 --steps 100000", "--timeout", 60)["obstacle"]
    assert "saves nothing" in obstacle["reason"]
    assert "--timeout" in obstacle["advice"]


def test_a_stub_can_be_imported_but_not_run(tmp_path):
    source = """
        import importlib.util
        import torch
        import kernels_9.language as tl
        from kernels_9 import Base, jit

        class Fused(Base):
            @jit(warps=4)
            def kernel(x: tl.constexpr | None): ...

        assert importlib.util.find_spec("kernels_9") is None
        Fused.kernel[(1,)](torch.ones(1))
    """
    write(tmp_path, "train.py", source)
    obstacle = rehearse(tmp_path, "python -m train", "--stub", "kernels_9")["obstacle"]
    assert "`kernels_9.jit` is a stub" in obstacle["reason"]
    assert (obstacle["file"], obstacle["row"]) == ("train.py", 11)


@opt_in
def test_the_checkpoint_is_named_to_the_resumed_run(tmp_path):
    options = ("--resume-args", "--resume {checkpoint}", "--checkpoint-glob", "out/*.pt", "--keep", "kept")
    assert kinds(rehearse(tmp_path, "python single.py --plant manual", *options)) == []
    assert (tmp_path / "kept" / "step-3" / "step-3.pt").stat().st_size


@opt_in
def test_a_job_that_wants_the_folder_of_its_checkpoint(tmp_path):
    report = rehearse(
        tmp_path, "python single.py --steps 5 --plant manual,folder", "--resume-args", "--resume {checkpoint}"
    )
    assert (kinds(report), report["resumes"][0]["checkpoint"]) == ([], "out")


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ((), "Missing argument"),
        (("--allow", "data,dropout", "--", "python"), "'dropout' is not one of weights"),
        (("--resume", "python a.py", "--resume-args", "-r", "--", "python"), "not both"),
        (("--resume-args", "--name 'a", "--", "python"), "no closing quotation"),
        (("--link", "nowhere", "--", "python"), "'nowhere' does not exist"),
        (("--stub", "flash-attn", "--", "python"), "not a name that `import` takes"),
        (("--keep", ".", "--", "python"), "not a new or empty folder"),
        (("--", "srun", "python", "train.py"), "would run the job elsewhere"),
        (("--", "train.py"), "Put `python` or `bash` before it"),
        (("--", "torchrun9"), "Activate the job's environment"),
    ],
)
def test_wrong_usage(tmp_path, words, complaint):
    write(tmp_path, "train.py", "")
    done = ask(tmp_path, *words)
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr
