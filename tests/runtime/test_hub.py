"""From a hub folder, through training, and back. The models are tiny and random, so nothing is downloaded."""

import warnings

import pytest
import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard

from fsdplint.runtime import CheckpointError, CheckpointWarning, export, load, save
from tests.runtime.jobs import device, on_ranks, rank
from tests.runtime.training import mesh, seed

transformers = pytest.importorskip("transformers", minversion="5")
SIZES = {"vocab_size": 37, "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
KINDS = {
    "llama": {"tie_word_embeddings": True, "num_key_value_heads": 1},
    "mixtral": {"num_key_value_heads": 1, "num_local_experts": 3, "experts_implementation": "eager"},  # fuses experts
    "gpt_neox": {},  # renames its head
}
CAUSAL = transformers.AutoModelForCausalLM


def join():
    if not dist.is_initialized():
        dist.init_process_group("gloo")


def published(kind="llama", folder=None, auto=CAUSAL):
    if rank() == 0:
        config = transformers.AutoConfig.for_model(kind, **SIZES, **KINDS[kind], initializer_range=0.3, pad_token_id=0)
        auto.from_config(config).save_pretrained(folder or kind, max_shard_size="8KB")
    if dist.is_initialized():
        dist.barrier()
    return folder or kind


def on_meta(folder, auto=CAUSAL):
    with torch.device("meta"):
        return auto.from_config(transformers.AutoConfig.from_pretrained(folder))


def sharded(model):
    for module in list(model.modules()):
        if type(module).__name__.endswith(("DecoderLayer", "GPTNeoXLayer")):
            fully_shard(module, mesh=mesh())
    return fully_shard(model, mesh=mesh())


def spoiled(model, where):
    """Fresh memory often holds just the values that were freed."""
    for tensor in (*model.to_empty(device=where).parameters(), *model.buffers()):
        tensor.data.fill_(7)
    return model


def logits(model):
    where = next(model.parameters()).device
    with torch.no_grad():
        found = model.eval()(torch.arange(1, 13, device=where).view(2, 6)).logits
    getattr(model, "reshard", lambda: None)()
    return found


def assert_alike(model, reference):
    torch.testing.assert_close(logits(model), logits(reference.to(next(model.parameters()).device)))


def train(model, optimizer):
    before = logits(model)
    for _ in range(2):
        tokens = torch.randint(1, 37, (2, 6), device=device())
        model.train()(tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    assert not torch.allclose(logits(model), before, atol=1e-3)


@on_ranks(family="accelerate")
def test_a_hub_model_loads_on_meta_trains_and_exports():
    join()
    warnings.simplefilter("error", CheckpointWarning)
    for kind in KINDS:
        model = sharded(on_meta(published(kind)))
        optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
        report = load({"model": model}, kind)
        assert (report.missing, report.unexpected) == ([], [])
        assert (model.get_input_embeddings().weight is model.get_output_embeddings().weight) == (kind == "llama")
        assert_alike(model, CAUSAL.from_pretrained(kind))
        train(model, optimizer)
        export(model, "tuned")
        assert_alike(model, CAUSAL.from_pretrained("tuned"))
    save({"model": model}, "last")
    for path in ("tuned", "last"):
        for again in (sharded(on_meta(kind)), spoiled(sharded(on_meta(kind)), device())):
            load({"model": again}, path)
            torch.testing.assert_close(logits(again), logits(model))


@on_ranks(family="accelerate")
def test_an_adapter_trains_on_a_hub_model_and_travels_alone():
    peft = pytest.importorskip("peft")
    join()
    warnings.simplefilter("error", CheckpointWarning)
    folder = published("gpt_neox")

    def adapted(name="default", **options):
        config = peft.LoraConfig(r=3, target_modules=["dense"], modules_to_save=["final_layer_norm"], **options)
        return sharded(peft.get_peft_model(on_meta(folder), config, adapter_name=name))

    seed(rank())
    model = adapted()
    assert not load({"model": model}, folder).missing
    assert_alike(model, CAUSAL.from_pretrained(folder))
    train(model, torch.optim.AdamW([each for each in model.parameters() if each.requires_grad], lr=0.05))
    export(model, "adapter")
    assert_alike(model, peft.PeftModel.from_pretrained(CAUSAL.from_pretrained(folder), "adapter"))
    again = adapted("mine")
    with pytest.raises(CheckpointError, match="Load the base model first"):
        load({"model": again}, "adapter")
    load({"model": again}, folder)
    assert len(load({"model": again}, "adapter").loaded) == 6
    torch.testing.assert_close(logits(again), logits(model))
    with pytest.raises(CheckpointError, match="lora_alpha=8"):
        load({"model": adapted(lora_alpha=16)}, "adapter")
    with pytest.raises(CheckpointError, match="get_peft_model"):
        load({"model": on_meta(folder)}, "adapter")
    with pytest.raises(CheckpointWarning, match=r"lora_A.*`to_empty`"):
        load({"model": spoiled(adapted(), device())}, folder)


@on_ranks(family="accelerate")
def test_a_new_head_is_initialised_alike_on_all_ranks():
    join()
    seed(rank())
    model = on_meta(published(), transformers.AutoModelForSequenceClassification)
    with pytest.raises(CheckpointError, match=r"lacks score\.weight"):
        load({"model": model}, "llama")
    before = torch.get_rng_state()
    assert load({"model": model}, "llama", strict=False).missing == ['state["model"]["score.weight"]']
    dist.all_gather_object(heads := [None, None], model.score.weight.tolist())
    assert heads[0] == heads[1] and 0.15 < model.score.weight.std() < 0.45
    assert torch.equal(before, torch.get_rng_state())


def test_the_base_models_prefix_is_added_or_dropped(tmp_path):
    whole = published(folder=tmp_path / "whole")
    base = published(folder=tmp_path / "base", auto=transformers.AutoModel)
    load({"model": (model := on_meta(base))}, base)
    assert_alike(model, CAUSAL.from_pretrained(base))
    load({"model": (model := on_meta(whole, transformers.AutoModel))}, whole)
    assert torch.equal(model.embed_tokens.weight, CAUSAL.from_pretrained(whole).lm_head.weight)


def test_a_tie_that_to_empty_broke_is_filled_and_named(tmp_path):
    model = spoiled(on_meta(published(folder=tmp_path)), "cpu")
    with pytest.warns(CheckpointWarning, match="will train apart"):
        load({"model": model}, tmp_path)
    assert_alike(model, CAUSAL.from_pretrained(tmp_path))


def test_buffers_are_set_again_in_a_model_that_had_values_before_to_empty(tmp_path):
    """As after Accelerate's `init_empty_weights`."""
    reference = CAUSAL.from_pretrained(published("mixtral", tmp_path))
    load({"model": (model := spoiled(CAUSAL.from_config(reference.config), "cpu"))}, tmp_path)
    assert_alike(model, reference)


def test_an_ordinary_resume_leaves_unsaved_buffers_alone(tmp_path):
    folder = published(folder=tmp_path / "hub")
    load({"model": (loaded := on_meta(folder))}, folder)
    for model in (loaded, CAUSAL.from_pretrained(folder), CAUSAL.from_config(loaded.config)):
        model.model.rotary_emb.inv_freq = (own := model.model.rotary_emb.inv_freq / 4).clone()
        save({"model": model}, tmp_path / "last")
        for path in (tmp_path / "last", folder):
            load({"model": model}, path)
            assert torch.equal(model.model.rotary_emb.inv_freq, own)
