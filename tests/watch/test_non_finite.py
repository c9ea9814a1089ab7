"""A run that has diverged is reported at its next save, however it saves."""

import textwrap

import pytest

MODEL = """
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict, get_state_dict
from torch.distributed.fsdp import StateDictType

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.gain = nn.Linear(4, 4), nn.Parameter(torch.ones(4))
        self.register_buffer("bias", torch.full((4, 4), -torch.inf).triu(1))
        self.limit = nn.Parameter(torch.full((4,), torch.inf), requires_grad=False)

    def forward(self, batch):
        return self.layer(batch) * self.gain

def spoil(tensor, value=torch.nan):
    local = tensor.to_local() if hasattr(tensor, "to_local") else tensor
    local.detach().view(-1)[-1:] = value

def refused(save, *words):
    try:
        save()
    except CheckpointError as error:
        assert [finding.code for finding in error.findings] == ["FSDP113"], error
        assert all(word in str(error) for word in words), error
    else:
        raise AssertionError("it saved")

def contents(path):
    dist.barrier()
    files = [os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names] or [path]
    return {file: open(file, "rb").read() for file in files}
"""


@pytest.fixture
def program(script):
    return lambda body, **options: script(MODEL + textwrap.dedent(body), **options)


def test_torch_save_is_checked_however_late_the_run_diverges(program):
    program(
        """
        watch(mode="raise")
        model = Net()
        optimizer = torch.optim.AdamW(model.parameters())

        def save():
            weights = {name: value.half() for name, value in torch.compile(model).state_dict().items()}
            state = {"model": weights, "optimizer": optimizer.state_dict(), "best": torch.tensor(torch.inf)}
            torch.save({**state, "losses": [float("nan")] * 100, "worst": float("inf")}, "last.pt")

        for _ in range(25):
            train(model, optimizer)
            save()
        good = open("last.pt", "rb").read()
        for value, words in ((torch.nan, "NaN"), (torch.inf, "infinite")):
            spoil(model.gain, value)
            refused(save, 'state["model"]["_orig_mod.gain"]', words)
        spoil(model.gain, 1)
        spoil(optimizer.state[model.gain]["exp_avg_sq"], torch.inf)
        refused(save, "exp_avg_sq")
        assert open("last.pt", "rb").read() == good
        """,
        ranks=1,
    )


def test_a_shard_of_one_rank_stops_a_dcp_save_on_all(program):
    program("""
        watch(mode="raise")
        dist.init_process_group("gloo")
        for wrap in (fsdp2, lambda model: fsdp1(model, use_orig_params=True)):
            inner = Net()
            model = wrap(inner)
            optimizer = torch.optim.AdamW(model.parameters())
            train(model, optimizer)

            def save():
                dcp.save(dict(zip(("model", "optimizer"), get_state_dict(model, optimizer))), checkpoint_id="last")

            save()
            good = contents("last")
            if rank == 1:
                spoil(inner.layer.bias, torch.inf)
            refused(save, "layer.bias", "infinite")
            assert contents("last") == good
            dist.barrier()
    """)


def test_a_warning_is_told_once_for_each_line_and_the_save_goes_ahead(program, tmp_path):
    ran = program("""
        watch()
        dist.init_process_group("cpu:gloo")
        model = fsdp2(Net())

        class State:
            def __init__(self): self.model = model
            def state_dict(self): return get_model_state_dict(self.model)
            def load_state_dict(self, state): pass

        spoil(model.gain if rank else model.layer.weight)
        for _ in range(2):
            dcp.async_save({"app": State()}, checkpoint_id="last").result()  # sharded
            whole = get_model_state_dict(model, options=StateDictOptions(full_state_dict=True))
            if rank == 0:
                torch.save(whole, "last.pt")  # gathered
        dist.barrier()
    """)
    assert sorted(ran.findings) == [("FSDP113", ran.row(mark)) for mark in ("# sharded", "# gathered")], ran
    assert (tmp_path / "last.pt").exists() and (tmp_path / "last/.metadata").exists()


def test_fabric_and_lightnings_trainer(program):
    program(
        """
        import lightning
        from lightning.pytorch.demos.boring_classes import BoringModel
        watch(mode="raise")

        fabric = lightning.Fabric(devices=2, strategy=lightning.fabric.strategies.FSDPStrategy(state_dict_type="full"))
        fabric.launch()
        inner = Net()
        model = fabric.setup_module(inner)
        fabric.save("fabric.ckpt", {"model": model, "best": float("inf")})
        good = contents("fabric.ckpt")
        if rank == 1:
            spoil(inner.layer.bias)
        refused(lambda: fabric.save("fabric.ckpt", {"model": model}), "layer.bias")
        assert contents("fabric.ckpt") == good

        module = BoringModel()
        module.register_buffer("mask", torch.full((2,), -torch.inf))
        trainer = lightning.Trainer(max_steps=1, devices=2, strategy="fsdp", logger=False)
        trainer.fit(module)
        trainer.save_checkpoint("trainer.ckpt")
        good = contents("trainer.ckpt")
        if rank == 1:
            spoil(module.layer.bias)
        refused(lambda: trainer.save_checkpoint("trainer.ckpt"), "model.layer.bias")
        assert contents("trainer.ckpt") == good
        """,
        family="lightning",
    )


def test_accelerate_transformers_and_safetensors(program):
    program(
        """
        watch(mode="raise")
        import accelerate, safetensors.torch, transformers

        config = transformers.LlamaConfig(
            vocab_size=8, hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=1
        )
        model = transformers.LlamaForCausalLM(config)
        model.register_buffer("mask", torch.full((2,), -torch.inf))
        trainer = transformers.Trainer(model, transformers.TrainingArguments("trainer", report_to="none"))
        folders = accelerate.utils.ProjectConfiguration("states", automatic_checkpoint_naming=True, total_limit=1)
        accelerator = accelerate.Accelerator(project_config=folders)
        accelerator.prepare_model(model, evaluation_mode=True)
        saves = [
            accelerator.save_state,
            lambda: accelerator.save_model(model, "model"),
            lambda: accelerator.save(model.state_dict(), "model.pt"),
            lambda: safetensors.torch.save_model(model, "model.safetensors"),
            lambda: model.save_pretrained("pretrained"),
            lambda: model.save_pretrained("pretrained", state_dict=model.state_dict()),
            trainer.save_model,
        ]
        for save in saves:
            save()
        good = contents(".")
        spoil(model.lm_head.weight, torch.inf)
        for save in saves:
            refused(save, "lm_head.weight")
        assert contents(".") == good
        """,
        family="accelerate",
        ranks=1,
    )
