"""The guard's own calls, in a job that is watched."""

import pytest

JOB = """
    import signal
    from datetime import timedelta
    from fsdplint.runtime import Checkpointer, export, load, save
    watch(mode="raise")
    dist.init_process_group("gloo")

    def build():
        model = fsdp2(net())
        optimizer = torch.optim.AdamW(model.parameters(), lr=0.1)
        return {"model": model, "optimizer": optimizer, "scheduler": torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)}

    def advance(parts):
        train(parts["model"], parts["optimizer"])
        parts["scheduler"].step()
"""


def test_a_correct_job_is_quiet_and_gets_its_account(script):
    ran = script(
        JOB
        + """
    for root, options in enumerate(({"every": 2}, {"every": 2, "background": False}, {"every": timedelta(days=1)})):
        for start in range(2):
            state = build()
            with Checkpointer(state, f"run{root}", keep=1, **options) as checkpoints:
                for step in range(checkpoints.resume() + 1, 9):
                    advance(state)
                    if step == 3:
                        signal.raise_signal(signal.SIGTERM)
                    dist.barrier()
                    if checkpoints.after_step(step):
                        break
                else:
                    checkpoints.save(step)
                    export(state["model"], "final")
    load({"model": fsdp2(net())}, "final")
    """
    )
    first, second = ran.job.outputs
    assert ran.quiet and "fsdplint:" not in second and "Warning" not in ran.output, ran
    assert first.count("/step-00000003\n    restored: model, optimizer, scheduler\n    not read: nothing\n") == 3, ran
    figures = "step: 4 (saved 3); learning rate: 0.0125 (saved 0.0125); optimizer's step count: 3 (saved 3)"
    assert first.count(figures) == 3, ran
    assert "watched 6 optimizers, 17 saves and 4 loads on rank 0 of 2. Findings: none." in first, ran


FAULTY = """
    from torchdata.stateful_dataloader import StatefulDataLoader
    watch(mode="warn")

    class ByHand:
        def __init__(self, state, path):
            self.state, self.path = state, path
            state["step"] = 0
        def resume(self):
            os.path.exists(self.path) and load(self.state, self.path)
            return self.state["step"]
        def save(self, step):
            self.state["step"] = step
            save(self.state, self.path)
        def close(self): pass

    for fault in ("none", "scheduler", "optimizer", "iterator", "position"):
        for last in (3, 6):
            print("run", fault, flush=True)
            parts = build()
            parts["loader"] = StatefulDataLoader(range(100))
            checkpoints = KIND({key: part for key, part in parts.items() if key != fault}, fault)
            batches = iter(parts["loader"])
            done = checkpoints.resume()
            batches = batches if fault == "iterator" else iter(parts["loader"])
            first = done if fault == "position" else done + 1
            for step in range(first, last + 1):
                next(batches)
                advance(parts)
                step % 3 or step == done or checkpoints.save(step)
            checkpoints.close()
"""


@pytest.mark.parametrize("kind", ["Checkpointer", "ByHand"])
def test_what_a_resume_loses_is_reported(script, require, kind):
    require("torchdata")
    ran = script(JOB + FAULTY.replace("KIND", kind))
    found = set()
    for output in ran.job.outputs:
        for run in output.split("run ")[1:]:
            found |= {(run.split()[0], each[:3]) for each in run.split("fsdplint FSDP")[1:]}
    assert found == {("scheduler", "303"), ("optimizer", "308"), ("iterator", "310"), ("position", "310")}, ran
    assert "is now off" not in ran.output, ran
