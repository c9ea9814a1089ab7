"""`export`, judged by the loaders that are to read it. Only the ranks import Transformers and PEFT."""

import copy
import importlib.util
import itertools
import json
import os
import random
import resource
import shutil
import signal
import stat
import sys
import traceback
import warnings
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import apply_activation_checkpointing
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.distributed.fsdp import fully_shard
from torch.distributed.fsdp.wrap import lambda_auto_wrap_policy
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

from fsdplint.cli import run
from fsdplint.runtime import CheckpointError, CheckpointWarning, export, sanitize, save
from tests.runtime.jobs import device, lightning_devices, on_ranks, rank, succeed
from tests.runtime.training import WRAPPERS, Net, batch, compiled, fsdp2, mesh, seed

safetensors = pytest.importorskip("safetensors")
load_file, load_model = (
    getattr(pytest.importorskip("safetensors.torch"), name) for name in ("load_file", "load_model")
)

INDEX = "model.safetensors.index.json"
SIZES = {"vocab_size": 33, "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
DECODER = {**SIZES, "num_key_value_heads": 2}
ARCHITECTURES = {
    "llama": ("LlamaForCausalLM", DECODER),
    "llama-tied": ("LlamaForCausalLM", {**DECODER, "tie_word_embeddings": True}),
    "gpt2": ("GPT2LMHeadModel", {"vocab_size": 33, "n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 8}),
    "mixtral": ("MixtralForCausalLM", {**DECODER, "num_local_experts": 3}),
    "qwen-moe": ("Qwen3MoeForCausalLM", {**DECODER, "num_experts": 3, "num_experts_per_tok": 2}),
    "bert": ("BertForMaskedLM", SIZES),
    "t5": ("T5ForConditionalGeneration", {"vocab_size": 33, "d_model": 16, "d_ff": 24, "d_kv": 4, "num_layers": 2}),
}


class Counting(Net):
    """Its extra state is a tensor, which a safetensors file can hold."""

    def get_extra_state(self):
        return torch.tensor(self.calls / 3, dtype=torch.float64)

    def set_extra_state(self, state):
        self.calls = round(state.item() * 3)


def read(folder):
    """As a loader finds the weights."""
    folder = Path(folder)
    if (folder / "model.safetensors").exists():
        return load_file(folder / "model.safetensors")
    files = set(json.loads((folder / INDEX).read_text())["weight_map"].values())
    return {name: tensor for file in files for name, tensor in load_file(folder / file).items()}


def assert_equal(found, expected):
    assert found.keys() == expected.keys()
    for name, tensor in expected.items():
        assert found[name].dtype == tensor.dtype and torch.equal(found[name], tensor.cpu()), name


def assert_sound(folder):
    assert run(["inspect", str(folder)]) == 0


def assert_exports(model, folder):
    """In one file and in many."""
    expected = sanitize(model)
    del expected["head.weight"]
    export(model, folder)
    export(model, f"{folder}-parts", max_shard_size=800)
    if rank() == 0:
        assert os.listdir(folder) == ["model.safetensors"] and len(os.listdir(f"{folder}-parts")) > 2
        assert_equal(read(folder), expected)
        assert_equal(read(f"{folder}-parts"), expected)
        load_model(Counting(), f"{folder}/model.safetensors")


def trained(wrapper):
    seed(0)
    model = WRAPPERS[wrapper](Counting().to(device()))
    seed(1 + rank())
    model(batch()).float().sum().backward()
    torch.optim.SGD(model.parameters(), lr=0.01).step()
    return model


@on_ranks()
def test_every_wrapper():
    for wrapper in WRAPPERS:
        if not wrapper.endswith("2d"):
            assert_exports(trained(wrapper), wrapper)


@on_ranks(4)
def test_meshes_and_tensor_parallelism():
    for wrapper in ("fsdp1-2d", "fsdp2-2d"):
        assert_exports(trained(wrapper), wrapper)
    seed(0)
    model = nn.Sequential(nn.Linear(6, 12), nn.Linear(12, 6), nn.LayerNorm(6)).to(device())
    expected, both = copy.deepcopy(model.state_dict()), mesh(2, 2, names=("dp", "tp"))
    parallelize_module(model, both["tp"], {"0": ColwiseParallel(), "1": RowwiseParallel()})
    export(model, "tp", max_shard_size=100)
    assert_equal(read("tp"), expected)
    export(fully_shard(model, mesh=both["dp"]), "both")
    assert_equal(read("both"), expected)


@on_ranks()
def test_pipeline_stages():
    seed(0)
    whole = nn.ModuleDict({str(number): nn.Linear(3, 3) for number in range(4)}).to(device())
    stages = [nn.ModuleDict({str(number): whole[str(number)]}) for number in (rank(), rank() + 2)]
    export(stages, "out", max_shard_size=100)
    assert_equal(read("out"), whole.state_dict())


@on_ranks(family="lightning")
def test_fabric():
    from lightning import Fabric
    from lightning.fabric.strategies import ModelParallelStrategy

    strategy = ModelParallelStrategy(lambda model, mesh: fsdp2(model, mesh["data_parallel"]), 2, 1)
    fabric = Fabric(strategy=strategy, **lightning_devices())
    fabric.launch()
    seed(0)
    assert_exports(fabric.setup_module(Counting()), "out")


@on_ranks()
def test_weights_that_differ_by_rank_are_named():
    seed(rank())
    with pytest.warns(CheckpointWarning, match="different values of weight, bias"):
        export(nn.Linear(2, 2).to(device()), "out")


@on_ranks()
def test_all_ranks_raise_and_the_old_export_stays():
    model = trained("fsdp2")
    export(model, "out", max_shard_size=300)
    before, files = read("out"), sorted(os.listdir("out"))

    def refused(text, *arguments, **options):
        with pytest.raises(CheckpointError, match=text):
            export(model, *arguments, **options)
        assert_equal(read("out"), before)
        assert rank() or sorted(os.listdir("out")) == files
        dist.barrier()

    refused("differ in `dtype`", "out", torch.float16 if rank() else None)
    refused("differ in the path", f"out{rank()}")
    with torch.no_grad():
        model.head.bias.to_local()[0] = 1e6 if rank() else 0
        refused(r"head.bias holds 1e\+06, which overflows torch.float16", "out", torch.float16, max_shard_size=300)
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
        refused("File too large", "out")
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        model.head.bias.to_local()[0] = torch.nan if rank() else 0
        refused("FSDP113", "out")


def test_a_cast_spares_what_is_no_weight(tmp_path):
    model = Counting().to(device())
    model.register_buffer("mask", torch.tensor([0, -torch.inf]))
    export(model, tmp_path, torch.float16)
    found = read(tmp_path)
    assert found["embed.weight"].dtype == found["mask"].dtype == torch.float16
    assert found["layers.0.norm.num_batches_tracked"].dtype == torch.int64
    assert found["_extra_state"].dtype == torch.float64 and model.embed.weight.dtype == torch.float32


def test_files_and_their_index(tmp_path):
    model = nn.Sequential(nn.Linear(20, 20), *(nn.Linear(5, 5) for _ in range(5))).to(device())
    mask = os.umask(0o027)
    try:
        export(model, tmp_path / "a" / "b", max_shard_size=250)
    finally:
        os.umask(mask)
    folder = tmp_path / "a" / "b"
    index = json.loads((folder / INDEX).read_text())
    assert index["metadata"]["total_size"] == sum(each.nbytes for each in model.parameters())
    assert sorted(os.listdir(folder)) == [*(f"model-0000{n}-of-00004.safetensors" for n in (1, 2, 3, 4)), INDEX]
    assert {stat.S_IMODE(file.stat().st_mode) for file in folder.iterdir()} == {0o640}
    for file in folder.glob("*.safetensors"):
        tensors = load_file(file)
        assert len(tensors) == 1 or sum(each.nbytes for each in tensors.values()) <= 250
        assert all(index["weight_map"][name] == file.name for name in tensors)
        assert safetensors.safe_open(file, "pt").metadata() == {"format": "pt"}
    assert_sound(folder)


def holding(**buffers):
    module = nn.Linear(2, 2)
    for name, buffer in buffers.items():
        module.register_buffer(name, buffer)
    return module


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"model": {"weight": torch.ones(1)}}, "must be a module or a list of pipeline stages, not a dict"),
        ({"model": []}, "not a list"),
        ({"model": nn.ReLU()}, "no weights"),
        ({"model": nn.Linear(2, 2, device="meta")}, "meta device"),
        ({"model": [nn.Linear(2, 2), nn.Linear(2, 2)]}, "weight"),
        ({"model": Net()}, "only tensors, and these entries are none: _extra_state"),
        ({"model": holding(graph=torch.eye(2).to_sparse())}, "quantized or sparse.*graph"),
        ({"model": holding(wave=torch.ones(2, dtype=torch.complex128))}, "wave is a tensor of torch.complex128"),
        ({"dtype": "bfloat16"}, "dtype must be None or one of"),
        ({"dtype": torch.int8}, "dtype must be None or one of"),
        ({"max_shard_size": "5GB"}, "positive number of bytes"),
        ({"max_shard_size": 0}, "positive number of bytes"),
        ({"path": None}, "path must be"),
        ({"path": "memory://bucket/model"}, "is a URL"),
    ],
)
def test_refusals_leave_nothing(tmp_path, arguments, text):
    with pytest.raises(CheckpointError, match=text):
        export(**{"model": nn.Linear(2, 2), "path": tmp_path / "out", **arguments})
    assert not os.listdir(tmp_path)


def test_a_checkpoint_or_a_file_is_no_place_for_an_export(tmp_path):
    model = nn.Linear(2, 2)
    for format, text in (("sharded", "is a checkpoint"), ("full", "is a file")):
        save({"model": model}, tmp_path / format, format=format)
        with pytest.raises(CheckpointError, match=text):
            export(model, tmp_path / format)
        assert_sound(tmp_path / format)


def test_weights_of_another_writer_are_replaced_and_their_link_targets_stay(tmp_path):
    folder, part = tmp_path / "out", "model.safetensors-00001-of-00001.safetensors"
    export(nn.Linear(2, 2), tmp_path / "blobs")
    folder.mkdir()
    (folder / part).symlink_to("../blobs/model.safetensors")
    (folder / INDEX).write_text(json.dumps({"weight_map": {"weight": part, "bias": "../blobs/model.safetensors"}}))
    export(nn.Linear(3, 3), folder)
    assert os.listdir(folder) == ["model.safetensors"] and read(tmp_path / "blobs")["bias"].shape == (2,)


def test_quantized_weights_are_refused_but_not_an_adapter_on_them(tmp_path):
    if not all(map(importlib.util.find_spec, ("bitsandbytes", "torchao", "peft"))):
        pytest.skip("needs bitsandbytes, torchao and PEFT")
    succeed(quantized, tmp_path, family="accelerate")


def quantized():
    import peft
    from bitsandbytes.nn import Linear4bit
    from torchao.quantization import to_nf4

    join()
    seed(0)
    model = nn.Linear(128, 256, bias=False, dtype=torch.bfloat16).to(device())
    model.weight = nn.Parameter(to_nf4(model.weight.detach()), requires_grad=False)
    for each in (Linear4bit(64, 64).to(device()), fully_shard(model, mesh=mesh())):
        with pytest.raises(CheckpointError, match=r"quantized or sparse.*weight"):
            export(each, "out")
    base = nn.Sequential(Linear4bit(64, 64, quant_storage=torch.float32)).to(device())
    model = peft.get_peft_model(base, peft.LoraConfig(target_modules=["0"]))
    export(fully_shard(model, mesh=mesh()), "out")
    assert set(load_file("out/adapter_model.safetensors")) == {f"base_model.model.0.lora_{x}.weight" for x in "AB"}


# Transformers and PEFT


def built(architecture="llama", **changes):
    import transformers

    name, options = ARCHITECTURES[architecture]
    kind = getattr(transformers, name)
    seed(0)
    return kind(kind.config_class(**{"bos_token_id": 1, "eos_token_id": 2, **options, **changes})).to(device()).eval()


def logits(model):
    tokens = torch.arange(6, device=device()).view(1, 6)
    extra = {"decoder_input_ids": tokens} if model.config.is_encoder_decoder else {}
    with torch.no_grad():
        return model.to(device()).eval()(input_ids=tokens, **extra).logits


def is_layer(module):
    return type(module).__name__.endswith(("DecoderLayer", "BertLayer", "GPT2Block", "T5Block"))


def sharded(model, version=2):
    if version == 1:
        policy = lambda module, recurse, nonwrapped_numel: lambda_auto_wrap_policy(  # noqa: E731
            module, recurse, nonwrapped_numel, is_layer
        )
        return FSDP(model, device_id=device(), auto_wrap_policy=policy, use_orig_params=True)
    for layer in filter(is_layer, list(model.modules())):
        fully_shard(layer, mesh=mesh())
    return fully_shard(model, mesh=mesh())


def reloaded(kind, folder, **options):
    model, report = kind.from_pretrained(folder, output_loading_info=True, **options)
    assert not any(report.values()), report
    return model


def join():
    warnings.simplefilter("error", CheckpointWarning)
    if not dist.is_initialized():
        dist.init_process_group("gloo")


@on_ranks(family="accelerate")
def test_from_pretrained_gives_the_same_logits_and_the_files_are_those_of_save_pretrained():
    join()
    for architecture, version in [*((each, 2) for each in ARCHITECTURES), ("mixtral", 1), ("llama-tied", 1)]:
        reference, model, folder = built(architecture), built(architecture), f"{architecture}-{version}"
        settings = model.config.to_dict()
        model = sharded(model, version)
        if version == 1:
            apply_activation_checkpointing(model, check_fn=is_layer)
            model = compiled(model)
        generators = torch.get_rng_state().tolist(), random.getstate()
        export(model, folder, max_shard_size=3000)
        assert (torch.get_rng_state().tolist(), random.getstate()) == generators and model.config.to_dict() == settings
        reference.save_pretrained(f"stock-{folder}")
        if rank() == 0:
            assert_equal(read(folder), read(f"stock-{folder}"))
            for file in Path(f"stock-{folder}").glob("*config.json"):
                assert file.read_text() == Path(folder, file.name).read_text()
            assert torch.equal(logits(reloaded(type(reference), folder)), logits(reference))
            assert_sound(folder)


@on_ranks(family="accelerate")
def test_a_model_that_accelerate_prepared_and_trained():
    from accelerate import Accelerator, FullyShardedDataParallelPlugin

    os.environ["ACCELERATE_USE_FSDP"] = "true"
    plugin = FullyShardedDataParallelPlugin(fsdp_version=2, auto_wrap_policy="transformer_based_wrap")
    accelerator, model = Accelerator(fsdp_plugin=plugin), built("llama-tied")
    kind = type(model)
    model, optimizer = accelerator.prepare(model, torch.optim.AdamW(model.parameters(), lr=0.1))
    accelerator.backward(model(batch()).logits.square().mean())
    optimizer.step()
    expected = logits(model)  # which leaves the root's parameters gathered
    export(model, "out")
    assert torch.equal(logits(reloaded(kind, "out")), expected)


@on_ranks(1, family="accelerate")
def test_the_dtype_is_the_one_that_from_pretrained_would_give():
    for dtype in (torch.float16, torch.bfloat16):
        model = built("t5")
        model.save_pretrained("stock")
        export(model, "out", dtype)
        assert_equal(
            reloaded(type(model), "out").state_dict(), reloaded(type(model), "stock", dtype=dtype).state_dict()
        )
        kept = {name.split(".")[-2] for name, tensor in read("out").items() if tensor.dtype != dtype}
        assert kept == ({"wo"} if dtype == torch.float16 else set())


@on_ranks(1, family="accelerate")
def test_a_model_that_has_parted_from_its_config():
    warnings.simplefilter("error", CheckpointWarning)
    model = built()
    model.lm_head.weight = model.model.embed_tokens.weight
    export(model, "tied")
    assert torch.equal(logits(reloaded(type(model), "tied")), logits(model))
    model._keys_to_ignore_on_save = {"scratch"}
    model.register_buffer("scratch", torch.ones(1))
    export(model, "ignored")
    assert "scratch" not in read("ignored")
    model.value_head = nn.Linear(16, 1, bias=False)
    with pytest.warns(CheckpointWarning, match="value_head.weight, which `from_pretrained` has no place for"):
        export(model, "extra")
    model.lm_head = nn.Linear(16, 5, bias=False)
    del model.model.layers[1]
    with pytest.raises(CheckpointError, match=r"config describes another: model\.layers\.1\S+ is missing"):
        export(model, "refused")
    model = built("llama-tied")
    model.lm_head.weight = nn.Parameter(model.lm_head.weight + 1)
    with pytest.warns(CheckpointWarning, match="The config ties"):
        export(model, "split")
    assert torch.equal(logits(reloaded(type(model), "split")), logits(model))


@on_ranks(family="accelerate")
def test_pipeline_stages_of_a_transformers_model():
    join()
    reference, stage = built(), built()
    stage.model.layers = nn.ModuleDict({str(rank()): stage.model.layers[rank()]})
    if rank() == 0:
        stage.model.norm = stage.lm_head = None
    else:
        stage.model.embed_tokens = None
    export(stage, "out")
    assert torch.equal(logits(reloaded(type(reference), "out")), logits(reference))


REMOTE_CODE = """
import torch
from transformers import LlamaConfig, LlamaForCausalLM

class OwnConfig(LlamaConfig):
    model_type = "own"

class OwnModel(LlamaForCausalLM):
    config_class = OwnConfig

    def __init__(self, config):
        super().__init__(config)
        self.offset = torch.rand(1, device="cpu")
"""


@on_ranks(1, family="accelerate")
def test_remote_code_goes_with_the_model():
    from transformers import AutoModelForCausalLM, dynamic_module_utils

    join()
    dynamic_module_utils.HF_MODULES_CACHE = os.path.abspath("modules")
    Path("modeling_own.py").write_text(REMOTE_CODE)
    sys.path.insert(0, ".")
    from modeling_own import OwnConfig, OwnModel

    OwnConfig.register_for_auto_class()
    OwnModel.register_for_auto_class("AutoModelForCausalLM")
    model = OwnModel(OwnConfig(**DECODER))
    expected = logits(model)
    for source, folder in ((None, "first"), ("first", "second")):
        model = sharded(
            reloaded(AutoModelForCausalLM, source, trust_remote_code=True).to(device()) if source else model
        )
        generator = torch.get_rng_state()
        export(model, folder)
        assert torch.equal(torch.get_rng_state(), generator)
        assert torch.equal(logits(reloaded(AutoModelForCausalLM, folder, trust_remote_code=True)), expected)


def adapted(config, name="default"):
    import peft

    model = peft.get_peft_model(built(), copy.deepcopy(config), adapter_name=name)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter) * 0.1 * parameter.requires_grad)
    return model


@on_ranks(family="accelerate")
def test_an_adapter_is_what_peft_would_save():
    import peft

    join()
    warnings.filterwarnings("ignore", "Setting `save_embedding_layers`")
    pruned = {"model.layers.0.self_attn.q_proj.lora_E.default": [True, False, True]}
    configs = {
        "lora": peft.LoraConfig(task_type="CAUSAL_LM", target_modules=["q_proj"], modules_to_save=["lm_head", "norm"]),
        "dora": peft.LoraConfig(target_modules=["v_proj", "embed_tokens"], use_dora=True),
        "ia3": peft.IA3Config(task_type="CAUSAL_LM"),
        "prompt": peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3),
        "adalora": peft.AdaLoraConfig(init_r=3, target_r=2, total_step=9, target_modules=r".*\.0\..*q_proj"),
    }
    for (name, config), version in itertools.product(configs.items(), (1, 2)):
        reference, model, folder = adapted(config), adapted(config), f"{name}-{version}"
        if name == "adalora":
            for each in (reference, model):
                each.peft_config["default"].rank_pattern = dict(pruned)
        settings = copy.deepcopy(model.peft_config)
        export(sharded(model, version), folder, max_shard_size=10)
        assert model.peft_config == settings
        if rank() == 0:
            reference.save_pretrained("stock")
            assert sorted(os.listdir(folder)) == ["adapter_config.json", "adapter_model.safetensors"]
            assert_equal(*(load_file(f"{each}/adapter_model.safetensors") for each in (folder, "stock")))
            assert peft.PeftConfig.from_pretrained(folder) == peft.PeftConfig.from_pretrained("stock")
            if name != "adalora":
                assert torch.equal(logits(peft.PeftModel.from_pretrained(built(), folder)), logits(reference))
            assert_sound(folder)


@on_ranks(1, family="accelerate")
def test_which_adapter_is_written_and_where():
    import peft

    warnings.simplefilter("error", CheckpointWarning)
    config = peft.LoraConfig(target_modules=["q_proj"], init_lora_weights=False)
    model, native = adapted(config, "first"), built()
    model.add_adapter("second", copy.deepcopy(config))
    model.set_adapter("second")
    native.add_adapter(copy.deepcopy(config))
    for each in (model, native):
        export(each, "adapter")
        assert torch.equal(logits(peft.PeftModel.from_pretrained(built(), "adapter")), logits(each))
    model.get_base_model().model.norm.weight.requires_grad_()
    with pytest.warns(CheckpointWarning, match="no part of the adapter.*model.norm.weight"):
        export(model, "adapter")
    export(built(), "whole")
    encoder = peft.PromptEncoderConfig(task_type="CAUSAL_LM", num_virtual_tokens=2, encoder_hidden_size=4)
    for each, folder, text in (
        (model, "whole", "export to another folder"),
        (built(), "adapter", "export to another folder"),
        (model.get_base_model(), "inner", "config describes another"),
        (adapted(encoder), "encoder", "output of its encoder"),
    ):
        with pytest.raises(CheckpointError, match=text):
            export(each, folder)
    model.base_model.set_adapter(["first", "second"])
    with pytest.raises(CheckpointError, match="2 are active"):
        export(model, "adapter")


# Kills

OPERATIONS = ("open", "os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.link", "os.symlink")
USERS = {"README.md": "mine", "tokenizer.json": "{}", "checkpoint-5/notes.txt": "mine too"}


def numbered(number):
    model = built(num_hidden_layers=0, max_position_embeddings=number)
    for parameter in model.parameters():
        nn.init.constant_(parameter, number)
    return model


def killed_export(model, size, moment):
    """Whether it was killed before its `moment`-th change to the disk."""
    if pid := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert code in (0, -signal.SIGKILL)
        return bool(code)
    moments = itertools.count()

    def audit(event, arguments):
        reads = event == "open" and not arguments[2] & os.O_CREAT
        scratch = event in ("os.remove", "os.rmdir") and not os.path.isabs(arguments[0])  # as `rmtree` names files
        if event in OPERATIONS and not reads and not scratch and next(moments) == moment:
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        sys.addaudithook(audit)
        export(model, "out", max_shard_size=size)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def exported_number():
    if not any(Path("out", name).exists() for name in ("model.safetensors", INDEX)):
        return None
    tensors, number = read("out"), json.loads(Path("out/config.json").read_text())["max_position_embeddings"]
    assert len(tensors) == 3 and all(torch.all(each == number) for each in tensors.values())
    return number


def kill_at_every_moment(before, after):
    old, new, outcomes = numbered(1), numbered(2), set()
    export(new, "unbroken", max_shard_size=after)
    for moment in itertools.count():
        shutil.rmtree("out", ignore_errors=True)
        Path("out/checkpoint-5").mkdir(parents=True)
        for name, text in USERS.items():
            Path("out", name).write_text(text)
        if before:
            export(old, "out", max_shard_size=before)
        killed = killed_export(new, after, moment)
        outcomes.add(number := exported_number())
        if number and all(file.exists() for file in Path("out").iterdir()):  # it reports a link that leads nowhere
            assert_sound("out")
        if killed:
            export(new, "out", max_shard_size=after)
        assert exported_number() == 2 and not any(file.is_symlink() for file in Path("out").iterdir())
        assert set(os.listdir("out")) == {*os.listdir("unbroken"), "README.md", "tokenizer.json", "checkpoint-5"}
        assert all(Path("out", name).read_text() == text for name, text in USERS.items())
        if not killed:
            break
    assert outcomes == {1 if before else None, 2}


@pytest.mark.parametrize(("before", "after"), [(None, 3000), (3000, 3000), (10**6, 3000), (3000, 10**6)])
def test_a_killed_export_leaves_the_old_model_or_the_new_one_with_its_config(tmp_path, before, after):
    """Always on the CPU, since it forks for each moment."""
    succeed(kill_at_every_moment, tmp_path, ranks=1, family="accelerate", cpu=True, before=before, after=after)
