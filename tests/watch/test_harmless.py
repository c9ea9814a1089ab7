"""`watch()` leaves a healthy job as it was."""

import re


def test_weights_files_and_collectives_are_those_of_an_unwatched_run(script):
    ran = script("""
        dist.init_process_group("gloo")

        def job():
            torch.manual_seed(0)
            before = dist.group.WORLD._get_sequence_number_for_group()
            model = fsdp1(nn.Sequential(net(), nn.Dropout()))
            optimizer = torch.optim.AdamW(model.parameters())
            train(model, optimizer, 5)
            state = {"model": model.state_dict(), "optimizer": FSDP.optim_state_dict(model, optimizer)}
            torch.save(state, f"rank{rank}.pt")
            dist.barrier()
            issued = dist.group.WORLD._get_sequence_number_for_group() - before
            return open(f"rank{rank}.pt", "rb").read(), issued, torch.rand(1).item()

        plain = job()
        with watch(mode="raise"):
            assert job() == plain
    """)
    assert ran.quiet, ran


def test_nothing_runs_in_a_step_after_the_first_few(script):
    script("""
        import sys
        watch()
        dist.init_process_group("gloo")
        model, average = fsdp2(net()), net()
        optimizer = torch.optim.AdamW(model.parameters())
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)

        def modules_of_a_step():
            seen = set()
            sys.setprofile(lambda frame, *_: seen.add(frame.f_globals.get("__name__", "").partition(".")[0]))
            model(torch.ones(2, 4)).sum().backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            scheduler.step()
            average.load_state_dict(average.state_dict())
            dist.barrier()
            sys.setprofile(None)
            return seen

        steps = [modules_of_a_step() for _ in range(22)]
        assert "fsdplint_runtime" in steps[0]
        assert "fsdplint_runtime" not in steps[-1]
    """)


def test_compiled_code_has_the_same_graphs(script):
    script(
        """
        def graphs():
            torch.compiler.reset()
            model, found = net(), []
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

            @torch.compile(backend=lambda graph, _: found.append(len(graph.graph.nodes)) or graph)
            def update():
                norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                return norm + 1

            @torch.compile(backend="eager", fullgraph=torch.__version__ >= (2, 11))  # older ones break at a clip
            def clip():
                return torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)

            for _ in range(5):
                model(torch.ones(2, 4)).sum().backward()
                clip(), update()
            return found

        plain = graphs()
        watch(mode="raise")
        assert graphs() == plain
        """,
        ranks=1,
    )


def test_it_keeps_nothing_alive_and_parameters_can_still_be_swapped(script):
    script("""
        import gc, weakref
        watch()
        dist.init_process_group("gloo")
        model = fsdp2(net())
        optimizer = torch.optim.AdamW(model.parameters())
        model.to(torch.float64).to(torch.float32)
        train(model, optimizer)
        state = model.state_dict()
        torch.save(state, f"rank{rank}.pt")
        references = [weakref.ref(each) for each in (model, optimizer, state, state["0.weight"])]
        del model, optimizer, state
        gc.collect()
        assert not any(reference() is not None for reference in references)
        dist.barrier()
    """)


def test_a_faulty_check_is_logged_once_and_the_others_go_on(script):
    ran = script(
        """
        class Hostile(dict):
            def items(self):
                if "fsdplint" in __import__("sys")._getframe(1).f_globals["__name__"]:
                    raise RuntimeError("no looking")
                return super().items()

        watch(mode="raise")
        for name in "abc":
            torch.save(Hostile(step=1), name)
            assert torch.load(name, weights_only=False) == {"step": 1}
        try:
            net().load_state_dict(torch.compile(net()).state_dict())  # here
        except CheckpointError as error:
            print(error)
        """,
        ranks=1,
    )
    assert sorted(re.findall(r"the check '(\w+)' failed", ran.output)) == [
        "file_read",
        "finite_weights",
        "save",
        "state_saved",
    ], ran
    assert ran.findings == [("FSDP305", ran.row())], ran


def test_idioms_that_look_like_faults(script):
    ran = script("""
        import argparse, io
        watch()
        dist.init_process_group("gloo")
        model = fsdp2(net())
        optimizer = torch.optim.AdamW(model.parameters(), lr=0.1)
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 0.5**step)

        try:  # nothing to resume from
            torch.load("last.pt")
        except FileNotFoundError:
            pass
        for _ in range(3):
            train(model, optimizer)
            scheduler.step()

        for turn in range(2):  # ranks write their shards one after another
            if rank == turn:
                torch.save(model.state_dict(), f"shard{rank}.pt")
            dist.barrier()
        torch.save(model.state_dict(), f"{'ab'[rank]}.pt")  # a name of its own, without the rank in it
        torch.save(net(), io.BytesIO())

        if rank == 0:  # a trusted file, loaded at the second try
            torch.save({"args": argparse.Namespace()}, "last.pt")
        dist.barrier()
        try:
            torch.load("last.pt")
        except Exception:
            torch.load("last.pt", weights_only=False)

        plain, prefixed = net(), torch.compile(net()).state_dict()
        try:
            plain.load_state_dict(prefixed)
        except RuntimeError:
            plain.load_state_dict({key.removeprefix("_orig_mod."): value for key, value in prefixed.items()})

        for _ in range(3):  # an average that is kept by changing a state dict in place
            average = plain.state_dict()
            for value in average.values():
                value.mul_(0.9)
            plain.load_state_dict(average)
            train(model, optimizer)

        resumed = torch.optim.AdamW(model.parameters(), lr=0.1)  # a schedule that is replayed, not saved
        replayed = torch.optim.lr_scheduler.LambdaLR(resumed, lambda step: 0.5**step)
        resumed.load_state_dict(optimizer.state_dict())
        for _ in range(3):
            replayed.step()
        train(model, resumed)
        replayed.step()
        dist.barrier()
    """)
    assert ran.quiet, ran


def test_the_guard_and_lightning_cli_work_under_it(script):
    ran = script(
        """
        watch(mode="raise")
        from lightning.pytorch.cli import LightningCLI
        from lightning.pytorch.demos.boring_classes import BoringModel
        from fsdplint.runtime import load, save

        flags = ["fit", *(f"--trainer.{flag}" for flag in ("max_steps=2", "devices=2", "strategy=fsdp"))]
        LightningCLI(BoringModel, args=flags, save_config_callback=None)
        model = fsdp1(net())
        state = {"model": model, "optimizer": torch.optim.AdamW(model.parameters())}
        train(*state.values())
        for format in ("sharded", "full"):
            save(state, format, format=format)
            load(state, format)
            train(*state.values())
        """,
        family="lightning",
    )
    assert ran.quiet, ran


def test_hyperparameters_that_the_guards_callback_cleans_are_no_finding(script):
    ran = script(
        """
        watch(mode="raise")
        import pathlib, lightning
        from lightning.pytorch.demos.boring_classes import BoringModel
        from lightning.pytorch.strategies import FSDPStrategy
        from fsdplint.runtime import GuardCallback

        class Model(BoringModel):
            def __init__(self, layer, root):
                super().__init__()
                self.save_hyperparameters(logger=False)
                self.layer = layer

        strategy = FSDPStrategy(auto_wrap_policy={nn.Linear})
        trainer = lightning.Trainer(max_steps=1, devices=2, strategy=strategy, callbacks=[GuardCallback()])
        trainer.fit(Model(nn.Sequential(nn.Linear(32, 2)), pathlib.Path("data")))
        trainer.save_checkpoint("last.ckpt")
        """,
        family="lightning",
    )
    assert not ran.findings and "is now off" not in ran.output, ran


def test_one_line_may_take_live_state_dicts_of_several_models(script):
    script(
        """
        watch(mode="raise")
        model, average = net(), net()
        optimizer = torch.optim.AdamW(model.parameters())
        weights, means = (each.state_dict() for each in (model, average))
        for _ in range(3):
            train(model, optimizer)
            for name, mean in means.items():
                mean.lerp_(weights[name], 0.1)
        torch.save(means, "average.pt")
        """,
        ranks=1,
    )


def test_loader_workers_and_a_rank_that_outlives_the_store_stay_silent(script):
    ran = script("""
        watch(mode="raise")
        dist.init_process_group("gloo")
        torch.save(torch.ones(4), f"sample{rank}.pt")

        class Samples(torch.utils.data.Dataset):
            def __len__(self): return 4
            def __getitem__(self, index): return torch.load(f"sample{rank}.pt")

        assert len(list(torch.utils.data.DataLoader(Samples(), num_workers=1))) == 4
        dist.barrier()
        if rank == 0:
            dist.destroy_process_group()
            open("gone", "w").close()
        else:
            while not os.path.exists("gone"):
                time.sleep(0.05)
            torch.save(torch.load("sample0.pt"), "copy.pt")
    """)
    # torch 2.8 says that it is connected.
    assert not re.sub(r"\[Gloo\] Rank.*|fsdplint: watched.*", "", ran.output).strip(), ran


def test_a_resume_with_a_sequence_of_schedulers_on_a_mesh(script):
    ran = script(
        """
        from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
        from torch.optim.lr_scheduler import CosineAnnealingLR, LinearLR, SequentialLR
        watch(mode="raise")
        dist.init_process_group("gloo")
        mesh = dist.device_mesh.init_device_mesh("cpu", (2, 2), mesh_dim_names=("replicas", "shards"))

        for resumes in (False, True):
            # Older gloo cannot average, and FSDP2 sums only float16.
            policy = dist.fsdp.MixedPrecisionPolicy(reduce_dtype=torch.float16)
            model = fully_shard(net(), mesh=mesh, mp_policy=policy)
            optimizer = torch.optim.AdamW(model.parameters())
            scheduler = SequentialLR(optimizer, [LinearLR(optimizer), CosineAnnealingLR(optimizer, 9)], [4])

            def state():
                return dict(zip("ab", get_state_dict(model, optimizer)), c=scheduler.state_dict())

            if resumes:
                dcp.load(loaded := state(), checkpoint_id="last")
                set_state_dict(model, optimizer, model_state_dict=loaded["a"], optim_state_dict=loaded["b"])
                scheduler.load_state_dict(loaded["c"])
            for _ in range(3):
                train(model, optimizer)
                scheduler.step()
            dcp.save(state(), checkpoint_id="last")
        """,
        ranks=4,
    )
    assert ran.quiet, ran


def test_a_scheduler_on_an_optimizer_that_wraps_another(script):
    script("""
        watch(mode="raise")
        dist.init_process_group("gloo")

        class SAM(torch.optim.Optimizer):
            def __init__(self, parameters):
                super().__init__(parameters, {"lr": 0.1})
                self.base = torch.optim.SGD(self.param_groups)

        optimizer = SAM((model := net()).parameters())
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
        for _ in range(3):
            train(model, optimizer.base, 1)
            scheduler.step()
        assert optimizer.base.param_groups[0]["lr"] == 0.0125
    """)


def test_a_save_on_another_thread_may_outlive_its_group(script):
    ran = script(
        """
        import threading
        import torch.distributed.checkpoint as dcp
        watch()
        dist.init_process_group("gloo")
        group = dist.new_group()
        dist.barrier()
        dist.destroy_process_group(group)

        def store():
            try:
                dcp.save({"step": torch.ones(1)}, checkpoint_id="late", process_group=group)
            except Exception:
                print("refused by torch")

        thread = threading.Thread(target=store)
        thread.start()
        thread.join()
        """
    )
    assert "refused by torch" in ran.output and "is now off" not in ran.output, ran
