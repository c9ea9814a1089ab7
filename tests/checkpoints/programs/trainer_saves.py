"""Trainer's and Accelerate's checkpoints, under the launcher config that the test gives."""

import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

config = LlamaConfig(vocab_size=16, hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=2)
tokens = torch.arange(8)
arguments = TrainingArguments("run", max_steps=1, save_steps=1, per_device_train_batch_size=2, report_to=[], disable_tqdm=True, dataloader_pin_memory=False)
trainer = Trainer(model=LlamaForCausalLM(config), args=arguments, train_dataset=[{"input_ids": tokens, "labels": tokens}] * 4)
trainer.train()
trainer.accelerator.save_state("state")
with torch.no_grad():
    trainer.model.model.norm.weight.mul_(float("nan"))
trainer.accelerator.save_state("diverged")
if trainer.is_world_process_zero():
    LlamaForCausalLM(config).save_pretrained("pretrained", max_shard_size=1200)
