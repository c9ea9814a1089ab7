"""Resumes under each wrapper, checkpoint format and framework."""

import re

import pytest

BY_HAND = """
    from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
    from fsdplint.runtime import load, save
    watch(mode="raise")
    dist.init_process_group("gloo")

    def by_dcp(act):
        state = dict(zip(("model", "optimizer"), get_state_dict(model, optimizer)), step=step)
        if act == "save":
            return dcp.save({**state, "note": 1.5}, checkpoint_id="last")
        dcp.load(state, checkpoint_id="last")
        set_state_dict(model, optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"])
        return state["step"]

    def by_guard(act):
        state = {"model": model, "optimizer": optimizer, "step": step}
        (save if act == "save" else load)(state, "last")
        return state["step"]

    def by_torch(act):
        if act == "save":
            state = {"model": model.state_dict(), "optimizer": FSDP.optim_state_dict(model, optimizer), "step": step}
            rank or torch.save(state, "last")
            return dist.barrier()
        state = torch.load("last")
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(FSDP.optim_state_dict_to_load(model, optimizer, state["optimizer"]))
        return state["step"]

    for run in ("first", "sound", "faulty"):
        model, step = WRAP(net()), 4
        optimizer = torch.optim.AdamW(model.parameters(), lr=0.1)
        first = 0 if run == "first" else WAY("load")
        if run == "faulty":
            print("faulty", flush=True)
            with torch.no_grad():
                for parameter in model.parameters():
                    parameter.fill_(3)
        for step in range(first, first + 4):
            train(model, optimizer)
        step += 1
        run == "first" and WAY("save")
    dist.barrier()
"""
FIGURES = "step: 4 (saved 4); learning rate: 0.1 (saved 0.1); optimizer's step count: 4 (saved 4)"


def only_the_faulty_run_gets(code, ran):
    assert [each for each, _ in ran.findings] == [code] and "is now off" not in ran.output, ran
    assert not any(code in output.partition("faulty")[0] for output in ran.job.outputs), ran


@pytest.mark.parametrize(
    "wrap, way",
    [("fsdp1", "by_dcp"), ("fsdp2", "by_dcp"), ("fsdp1", "by_torch"), ("fsdp2", "by_guard")],
)
def test_rank_zero_gives_the_account(script, wrap, way):
    ran = script(BY_HAND.replace("WRAP", wrap).replace("WAY", way))
    only_the_faulty_run_gets("FSDP311", ran)
    first, second = ran.job.outputs
    assert first.count(FIGURES) == 2 and "restored: model, optimizer" in first, ran
    assert f"not read: {'note' if way == 'by_dcp' else 'nothing'}\n" in first, ran
    assert "watched 3 optimizers, 1 save and 2 loads on rank 0 of 2" in first and "fsdplint:" not in second, ran


def test_rank_zeros_generator_state_on_all_ranks(script):
    ran = script("""
        watch(mode="raise")
        dist.init_process_group("gloo")
        for run, seed, owner in (("own", rank, rank), ("one", 0, 0), ("anew", rank, 0), ("faulty", rank, 0)):
            print(run, flush=True)
            torch.manual_seed(seed)
            optimizer = torch.optim.AdamW((model := nn.parallel.DistributedDataParallel(net())).parameters())
            torch.save({"rng": torch.get_rng_state()}, f"{run}{rank}.pt")
            dist.barrier()
            torch.set_rng_state(torch.load(f"{run}{owner}.pt")["rng"])
            run == "anew" and torch.manual_seed(100 + rank)
            train(model, optimizer)
        dist.barrier()
    """)
    only_the_faulty_run_gets("FSDP110", ran)


@pytest.mark.parametrize("batches, test, code", [("2 + rank", "True", "FSDP202"), ("2", "rank == 0", "FSDP201")])
def test_ranks_that_part_over_uneven_data(script, batches, test, code):
    ran = script(
        f"""
        watch(mode="raise")
        dist.init_process_group("gloo")
        model = nn.parallel.DistributedDataParallel(net())
        for epoch in range(2):
            for batch in torch.ones({batches}, 2, 4):
                model(batch).sum().backward()
            if {test}:
                dcp.save(model.state_dict(), checkpoint_id="last")  # here
        """,
        ok=False,
    )
    assert set(ran.findings) == {(code, ran.row())}, ran
    assert ("run out of batches" in ran.output) == (code == "FSDP202"), ran


def test_fabric(script):
    ran = script(
        """
        watch(mode="raise")
        from lightning.fabric import Fabric
        fabric = Fabric(devices=2, strategy="ddp")
        fabric.launch()
        for run in ("first", "sound", "faulty"):
            print(run, flush=True)
            model = net()
            model, optimizer = fabric.setup(model, torch.optim.AdamW(model.parameters(), lr=0.1))
            state = {"model": model, "step": 0, **({} if run == "faulty" else dict(moments=optimizer))}
            if run != "first":
                fabric.load("last", state)
            for step in range(state["step"], state["step"] + 4):
                train(model, optimizer)
            run == "first" and fabric.save("last", {**state, "step": 4, **dict(note=1.5)})
        fabric.barrier()
        """,
        family="lightning",
    )
    only_the_faulty_run_gets("FSDP308", ran)
    assert FIGURES in ran.output and re.findall("not read: (.*)", ran.output) == ["note", "moments, note"], ran


def test_lightning(script):
    ran = script(
        """
        watch(mode="raise")
        import lightning
        from lightning.pytorch.demos.boring_classes import BoringModel

        class Model(BoringModel):
            def on_load_checkpoint(self, checkpoint):
                if run == "fresh":
                    checkpoint["optimizer_states"], checkpoint["lr_schedulers"] = [], []

            def on_fit_start(self):
                if run == "initialised":
                    self.layer.reset_parameters()

        for run in ("first", "sound", "fresh", "fine-tuned", "initialised", "restarted"):
            print("run", run, flush=True)
            trainer = lightning.Trainer(max_steps=2 if run == "first" else 4, devices=2, strategy="ddp", barebones=True)
            pretrained = resume_from = "last.ckpt"
            if run == "fine-tuned":
                trainer.fit(Model.load_from_checkpoint(pretrained))
            elif run == "restarted":
                trainer.fit(Model.load_from_checkpoint(resume_from))
            else:
                trainer.fit(Model(), ckpt_path=None if run == "first" else resume_from)
            run == "first" and trainer.save_checkpoint("last.ckpt")
        """,
        family="lightning",
    )
    told = re.findall(r"run (\S+)\n|fsdplint (FSDP\d+)", ran.job.outputs[0])
    assert " ".join(map("".join, told)) == "first sound fresh fine-tuned initialised FSDP311 restarted FSDP309", ran
    assert "global_step: 2 (saved 2)" in ran.output and "is now off" not in ran.output, ran


def test_a_lightning_strategy_that_reads_the_checkpoint_itself(script):
    ran = script(
        """
        watch(mode="raise")
        import lightning
        from lightning.pytorch.demos.boring_classes import BoringModel

        class Model(BoringModel):
            def configure_optimizers(self):
                return torch.optim.AdamW(self.parameters(), lr=0.1)

        for steps, path in ((4, None), (6, "last.ckpt")):
            trainer = lightning.Trainer(max_steps=steps, devices=2, strategy="fsdp", barebones=True)
            trainer.fit(Model(), ckpt_path=path)
            path or trainer.save_checkpoint("last.ckpt")
        """,
        family="lightning",
    )
    assert ran.quiet and FIGURES in ran.output, ran


def test_accelerate(script):
    ran = script(
        """
        watch(mode="raise")
        from accelerate import Accelerator
        for run in ("first", "sound", "faulty"):
            print(run, flush=True)
            accelerator, model = Accelerator(), net()
            model, optimizer = accelerator.prepare(model, torch.optim.AdamW(model.parameters(), lr=0.1))
            first = 0 if run == "first" else 4
            first and accelerator.load_state("step-4")
            run == "faulty" and model.module[0].reset_parameters()
            for step in range(first, first + 4):
                train(model, optimizer)
            first or accelerator.save_state("step-4")
            accelerator.wait_for_everyone()
        """,
        family="accelerate",
    )
    only_the_faulty_run_gets("FSDP311", ran)
    assert FIGURES in ran.output, ran


def test_accelerates_own_count_of_batches_is_no_position(script):
    ran = script(
        """
        watch(mode="raise")
        from accelerate import Accelerator
        for step in (0, 6):
            accelerator, model = Accelerator(), net()
            model, optimizer = accelerator.prepare(model, torch.optim.AdamW(model.parameters()))
            step and accelerator.load_state("step-6")
            first = step // 6
            for epoch in range(first, first + 1):
                for _ in range(6):
                    train(model, optimizer)
                    step += 1
            accelerator.save_state(f"step-{step}")
            accelerator.wait_for_everyone()
        """,
        family="accelerate",
    )
    assert "step: 6 (saved 6)" in ran.output, ran


def test_batches_that_are_skipped_in_every_epoch(script):
    ran = script(
        """
        watch(mode="raise")
        from accelerate import Accelerator
        accelerator = Accelerator()
        for run in ("sound", "faulty"):
            print(run, flush=True)
            loader = accelerator.prepare(torch.utils.data.DataLoader(range(4)))
            for epoch in range(2):
                list(accelerator.skip_first_batches(loader, 2) if run == "faulty" or epoch == 0 else loader)
        """,
        family="accelerate",
        ranks=1,
    )
    only_the_faulty_run_gets("FSDP310", ran)


TRAINER = """
    watch(mode="raise")
    from peft import LoraConfig, get_peft_model
    from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

    def fit(folder, steps, resume=None, head=None, **options):
        sizes = dict(vocab_size=8, hidden_size=8, intermediate_size=8)
        config = LlamaConfig(**sizes, num_hidden_layers=1, num_attention_heads=1)
        kept = ["lm_head"] if head == "kept" else None
        model = get_peft_model(LlamaForCausalLM(config), LoraConfig(target_modules=["q_proj"], modules_to_save=kept))
        head == "loose" and model.lm_head.requires_grad_()
        rows = [{"input_ids": row, "labels": row} for row in torch.randint(8, (64, 4))]
        arguments = TrainingArguments(folder, max_steps=steps, save_steps=2, report_to=[], disable_tqdm=True, **options)
        trainer = Trainer(model=model, args=arguments, train_dataset=rows)
        if resume:
            return trainer.train(resume)
        trainer.train()

    fit("sound", 2, head="kept")
    dist.barrier()
    fit("sound", 4, resume=True, head="kept")
    print("faulty", flush=True)
    fit("loose", 3, head="loose")
    for steps in (2, 4):
        dist.barrier()
        fit("weights", steps, resume=steps == 4, save_only_model=True)
    fit("sound", 1, resume_from_checkpoint="sound/checkpoint-2")
    fit(f"out-{os.getpid()}", 2)
    dist.barrier()
"""


def test_transformers_and_peft(script):
    ran = script(TRAINER, family="accelerate")
    assert sorted(code for code, _ in ran.findings) == ["FSDP205", "FSDP308", "FSDP309", "FSDP309"], ran
    assert not any("fsdplint FSDP" in output.partition("faulty")[0] for output in ran.job.outputs), ran
    assert "global_step: 2 (saved 2)" in ran.output and "is now off" not in ran.output, ran
