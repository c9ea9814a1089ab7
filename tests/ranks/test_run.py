from tests.ranks import run

START = "import os, torch, torch.distributed as dist\ndist.init_process_group('gloo')\n"


def test_ranks_communicate_and_report_apart(tmp_path):
    (tmp_path / "main.py").write_text(
        START + "total = torch.tensor(dist.get_rank() + 1)\n"
        "dist.all_reduce(total)\n"
        "print('total', int(total), 'local', os.environ['LOCAL_RANK'])\n"
        "raise SystemExit(dist.get_rank())\n"
    )
    job = run(tmp_path, nodes=2, prelude="print('first')")
    assert job.codes == (0, 1)
    assert all(output.startswith("first") and "total 3 local 0" in output for output in job.outputs)


def test_a_job_that_outlives_its_limit_is_stopped(tmp_path):
    (tmp_path / "main.py").write_text("import time\ntime.sleep(600)\n")
    job = run(tmp_path, ranks=1, limit=0.5)
    assert job.stopped and not job.ok
