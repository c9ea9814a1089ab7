"""A Transformers trainer for GPUs. It resumes exactly, but for the faults that `--plant` names."""

import argparse
import copy
from pathlib import Path

import torch
import torch.distributed as dist
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainerCallback, TrainingArguments

parser = argparse.ArgumentParser()
parser.add_argument("--plant", type=lambda text: text.split(","), default=[])
parser.add_argument("--once", action="store_true", help="save only once")
options = parser.parse_args()
plant = options.plant

torch.manual_seed(0)
rows = [{"input_ids": row, "labels": row} for row in torch.randint(64, (40, 8))]
sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
model = LlamaForCausalLM(LlamaConfig(vocab_size=64, attention_dropout=0.2, **sizes))
average = copy.deepcopy(model).requires_grad_(False)


class Extras(TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        for mean, parameter in zip(average.to(args.device).parameters(), model.parameters()):
            mean.lerp_(parameter.detach(), 0.1)
        control.should_save = state.global_step == 3 or (state.global_step % 3 == 0 and not options.once)

    def on_save(self, args, state, control, **_):
        folder = Path(args.output_dir, f"checkpoint-{state.global_step}")
        if args.should_save or "hang" not in plant:
            dist.barrier()
        if args.should_save:
            torch.save(average.state_dict(), folder / "average.pt")
            (folder / "done").write_text("yes")


class Forgetful(Trainer):
    def _load_from_checkpoint(self, *arguments, **keywords):
        if "weights" not in plant:
            super()._load_from_checkpoint(*arguments, **keywords)

    def _load_optimizer_and_scheduler(self, checkpoint):
        for name, part in (("optimizer", self.optimizer), ("schedule", self.lr_scheduler)):
            if checkpoint and name not in plant:
                file = "optimizer.pt" if name == "optimizer" else "scheduler.pt"
                part.load_state_dict(torch.load(Path(checkpoint, file), map_location=self.args.device))

    def _load_scaler(self, checkpoint):
        if "scaler" not in plant:
            super()._load_scaler(checkpoint)

    def _load_rng_state(self, checkpoint):
        if "rng" not in plant:
            super()._load_rng_state(checkpoint)


found = [path for path in Path("run").glob("checkpoint-*") if "interrupted-save" in plant or (path / "done").exists()]
latest = max(found, key=lambda path: int(path.name.split("-")[1]), default=None)
if latest and "module" not in plant:
    average.load_state_dict(torch.load(latest / ("ema.pt" if "crash" in plant else "average.pt")))
arguments = TrainingArguments(
    "run",
    max_steps=12,
    per_device_train_batch_size=2,
    gradient_accumulation_steps=2,
    learning_rate=1e-2,
    fp16=True,
    save_strategy="no",
    ignore_data_skip="data" in plant,
    report_to=[],
)
kind = Forgetful if set(plant) & {"weights", "optimizer", "schedule", "scaler", "rng"} else Trainer
kind(model=model, args=arguments, train_dataset=rows, callbacks=[Extras()]).train(latest and str(latest))
