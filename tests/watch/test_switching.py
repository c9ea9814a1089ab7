"""Turning it on, reporting, and turning it off."""

import os
import socket
import subprocess
import sys
import textwrap

import pytest

from fsdplint.runtime import watch
from tests.ranks import ROOT

ENV = {
    **os.environ,
    "PYTHONPATH": os.pathsep.join(str(ROOT / part) for part in ("", "rules", "runtime")),
    "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
}


def python(folder, *arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, env=ENV, capture_output=True, text=True, timeout=300)


def test_a_finding_is_told_once_for_the_whole_job_and_the_file_is_still_written(script, tmp_path):
    ran = script("""
        import logging
        from torch import save
        logging.basicConfig(level=logging.ERROR)
        dist.init_process_group("gloo")
        watch()
        watch()
        for step in range(3):
            save({"net": net()}, f"step{step}-rank{rank}.pt")  # here
        dist.barrier()
    """)
    assert ran.findings == [("FSDP101", ran.row())], ran
    assert 'state["net"]' in ran.output
    assert len(list(tmp_path.glob("*.pt"))) == 6


def test_raising_comes_before_the_write(script, tmp_path):
    ran = script('watch(mode="raise")\ntorch.save({"net": net()}, "last.pt")  # here', ok=False, ranks=1)
    assert ran.findings == [("FSDP101", ran.row())] and "CheckpointError" in ran.output, ran
    assert not (tmp_path / "last.pt").exists()


def test_the_variable_turns_it_off(script):
    body = """
        original = torch.save
        watch(mode="raise").stop()
        watch(mode="raise")
        assert torch.save is original
        torch.save({"net": net()}, "last.pt")
    """
    assert "fsdplint" not in script(body, ranks=1, env={"FSDPLINT_WATCH": "0"}).output


def test_stopping_puts_everything_back(script):
    ran = script("""
        import sys, threading
        from torch import save
        dist.init_process_group("gloo")

        def everything():
            owners = (torch, torch.serialization, dist, dcp, nn.Module, FSDP, torch.optim.Optimizer, nn.utils)
            functions = [{name: value for name, value in vars(owner).items() if callable(value)} for owner in owners]
            return functions, save, fully_shard, list(sys.meta_path), threading.enumerate()

        before = everything()
        watching = watch(mode="raise")
        assert everything() != before
        watching.stop()
        watching.stop()
        assert everything() == before
        save({"net": net()}, f"rank{rank}.pt")
        with watch():
            save({"net": net()}, f"rank{rank}.pt")  # here
            dist.barrier()
    """)
    assert ran.findings == [("FSDP101", ran.row())], ran


@pytest.mark.parametrize("options", [{"mode": "error"}, {"timeout": 0}, {"timeout": "5"}])
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        watch(**options)


def test_as_the_first_line_it_imports_no_library_and_sees_later_imports(tmp_path):
    text = """
        import sys
        from fsdplint.runtime import watch
        watch()
        assert "torch" not in sys.modules
        from fsdplint.runtime import check
        import torch
        torch.save({"net": torch.nn.Linear(1, 1)}, "last.pt")
        unwanted = ("libcst", "lightning", "accelerate", "transformers", "torch._dynamo", "torch.distributed.fsdp")
        assert not [name for name in (*unwanted, "torch.distributed.checkpoint") if name in sys.modules]
        assert type(torch.__spec__.loader).__name__ == "SourceFileLoader"
    """
    (tmp_path / "train.py").write_text(textwrap.dedent(text))
    ran = python(tmp_path, "train.py")
    assert ran.returncode == 0, ran.stderr
    assert "train.py:8: fsdplint FSDP101" in ran.stderr


def test_torchrun_runs_an_unedited_script(tmp_path):
    text = """\
        import sys, torch, torch.distributed as dist
        import sibling
        assert __name__ == "__main__" and sys.argv[1:] == ["--mode", "x"], sys.argv
        dist.init_process_group("gloo")
        torch.save(torch.ones(2), "last.pt")
        dist.barrier()
        dist.destroy_process_group()
    """
    (tmp_path / "code").mkdir()
    (tmp_path / "code/train.py").write_text(textwrap.dedent(text))
    (tmp_path / "code/sibling.py").touch()
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    ran = python(tmp_path, *launcher, "-m", "fsdplint.runtime", "code/train.py", "--mode", "x")
    assert ran.returncode == 0, ran.stderr
    assert ran.stderr.count("train.py:5: fsdplint FSDP203") == 1, ran.stderr


def test_the_launcher_passes_on_the_exit_status_and_names_a_missing_script(tmp_path):
    (tmp_path / "train.py").write_text("import sys; sys.exit(int(sys.argv[1]))")
    assert python(tmp_path, "-m", "fsdplint.runtime", "--timeout", "5", "train.py", "7").returncode == 7
    assert python(tmp_path, "-m", "fsdplint.runtime", "--module", "train", "8").returncode == 8
    missing = python(tmp_path, "-m", "fsdplint.runtime", "trian.py")
    assert missing.returncode == 2 and "trian.py" in missing.stderr


def test_a_check_that_fails_on_every_rank_is_logged_once(script):
    ran = script(
        """
        class Opaque(nn.Linear):
            def modules(self):
                raise RuntimeError("no looking")

        watch()
        dist.init_process_group("gloo")
        dist.barrier()
        Opaque(1, 1).load_state_dict({}, strict=False)
        dist.barrier()
        """,
        ranks=3,
    )
    assert ran.output.count("failed and is now off") == 1, ran
