"""Takes files out of Trainer's and Accelerate's checkpoints, resumes from each, and records what each rank got back."""

import json
import shutil
from pathlib import Path

import torch
import torch.distributed as dist
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainerCallback, TrainingArguments

CONFIG = LlamaConfig(vocab_size=16, hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=2)
TOKENS = torch.arange(8)


def observed(optimizer, scheduler):
    return {"optimizer": len(optimizer.state), "scheduler": scheduler.last_epoch, "random states": torch.rand(1).item()}


class Observer(TrainerCallback):
    def on_step_begin(self, args, state, control, optimizer, lr_scheduler, **_):
        if state.global_step == 2:
            self.seen = observed(optimizer, lr_scheduler)


def train(folder, seed, resume=None, **options):
    arguments = TrainingArguments(
        folder, max_steps=3, save_steps=2, per_device_train_batch_size=1, report_to=[], disable_tqdm=True,
        dataloader_pin_memory=False, use_cpu=True, ddp_backend="gloo", seed=seed, **options,
    )
    observer = Observer()
    rows = [{"input_ids": TOKENS, "labels": TOKENS}] * 16
    trainer = Trainer(model=LlamaForCausalLM(CONFIG), args=arguments, train_dataset=rows, callbacks=[observer])
    trainer.train(resume_from_checkpoint=resume)
    return trainer, observer.seen


def without(source, name, *patterns):
    dist.barrier()
    if dist.get_rank() == 0:
        shutil.copytree(source, name, ignore=shutil.ignore_patterns(*patterns))
    dist.barrier()
    return name


def record(name, expected, resume):
    try:
        seen = resume()
        outcome = [part for part in expected if seen[part] != expected[part]]
    except (OSError, ValueError) as error:
        outcome = type(error).__name__
    Path(f"{name}.{dist.get_rank()}.json").write_text(json.dumps(outcome))


trainer, expected = train("run", 0)
trainer.save_model("export")
train("only-model", 0, save_only_model=True)
cases = {
    "whole": (),
    "no-state": ("trainer_state.json",),
    "no-weights": ("model.safetensors",),
    "no-optimizer": ("optimizer.pt",),
    "no-scheduler": ("scheduler.pt",),
    "no-first-rng": ("rng_state_0.pth",),
    "no-last-rng": ("rng_state_1.pth",),
    "half-written": ("trainer_state.json", "rng_state*", "scheduler.pt"),
}
folders = [without("run/checkpoint-2", f"trainer-{name}", *patterns) for name, patterns in cases.items()]
folders += [without("only-model/checkpoint-2", "trainer-only-model"), without("export", "trainer-export")]
for folder in folders:
    record(folder, expected, lambda: train("again", 1, folder, save_strategy="no")[1])

accelerator = trainer.accelerator


def prepared(prepare_scheduler=True):
    accelerator.free_memory()
    model = torch.nn.Linear(2, 2)
    optimizer = torch.optim.Adam(model.parameters())
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
    model, optimizer, *_ = accelerator.prepare(model, optimizer, *[scheduler] * prepare_scheduler)
    return model, optimizer, scheduler


def load(folder, **options):
    _, optimizer, scheduler = prepared(**options)
    accelerator.load_state(folder)
    return observed(optimizer, scheduler)


model, optimizer, scheduler = prepared()
model(torch.ones(2)).sum().backward()
optimizer.step()
scheduler.step()
accelerator.save_state("state")
expected = observed(optimizer, scheduler)
cases = {
    "whole": (),
    "no-weights": ("model.safetensors",),
    "no-optimizer": ("optimizer.bin",),
    "no-scheduler": ("scheduler.bin",),
    "no-first-rng": ("random_states_0.pkl",),
    "half-written": ("random_states*",),
}
for name, patterns in cases.items():
    folder = without("state", f"accelerate-{name}", *patterns)
    record(folder, expected, lambda: load(folder))
folder = without("state", "accelerate-own-scheduler", "scheduler.bin")
record(folder, expected, lambda: load(folder, prepare_scheduler=False))
