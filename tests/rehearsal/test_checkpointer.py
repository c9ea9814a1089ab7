"""Jobs that save with the guard's Checkpointer. The example of a correct one is in `test_slurm_example.py`."""

from tests.rehearsal.asking import kinds, opt_in, rehearse, write

JOB = """
    import datetime, torch
    from fsdplint.runtime import Checkpointer

    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Dropout(0.1)).cuda()
    optimizer = torch.optim.AdamW(model.parameters(), 0.1)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 20)
    state = dict(model=model, optimizer=optimizer, {more})
    with Checkpointer(state, {arguments}) as checkpoints:
        for step in range(checkpoints.resume() + 1, {last} + 1):
            model(torch.randn(2, 4, device="cuda")).square().sum().backward()
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
            if checkpoints.after_step(step):
                break
"""


def report_on(folder, arguments, more="scheduler=scheduler", last=8):
    write(folder, "train.py", JOB.format(arguments=arguments, more=more, last=last))
    return rehearse(folder, "python train.py")


def test_a_scheduler_left_out_of_a_job_that_saves_rarely_and_to_a_store(tmp_path):
    report = report_on(tmp_path, "'memory://bucket/run', every=5000", more="", last=5)
    assert kinds(report) == ["schedule"]
    assert (report["faults"][0]["code"], report["faults"][0]["checkpoint"]) == (
        "FSDP303",
        "memory-bucket-run/step-00000003",
    )
    assert "The Checkpointer was made to save every 3 steps, and not every 5,000." in report["notes"]
    assert any("stood for memory://bucket/run" in note for note in report["notes"])


@opt_in
def test_saves_by_the_clock_and_in_the_foreground(tmp_path):
    report = report_on(tmp_path, "'run', every=datetime.timedelta(hours=1), keep=1, background=False")
    assert kinds(report) == [] and "interrupted-save" in report["compared"]


@opt_in
def test_an_interval_that_the_job_may_rely_on_is_kept(tmp_path):
    obstacle = report_on(tmp_path, "'run', every=5000, signals=()")["obstacle"]
    assert "saves nothing" in obstacle["reason"] and "every 2 to 4 steps" in obstacle["advice"]
