"""LoRA with a layer that is unfrozen by hand, or with `--resized`, on embeddings that only a new run resizes."""

import sys

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

checkpoint = sys.argv[-1] if "--resume" in sys.argv else None
torch.manual_seed(0)
rows = [{"input_ids": row, "labels": row} for row in torch.randint(64, (64, 8))]
sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
base, lora = LlamaForCausalLM(LlamaConfig(vocab_size=64, **sizes)), {"r": 2, "target_modules": ["q_proj"]}
if "--resized" not in sys.argv:
    model = get_peft_model(base, LoraConfig(**lora))
    base.model.norm.requires_grad_(True)
elif checkpoint:
    model = PeftModel.from_pretrained(base, checkpoint, is_trainable=True)
else:
    base.resize_token_embeddings(68)
    model = get_peft_model(base, LoraConfig(**lora, modules_to_save=["embed_tokens"]))
arguments = TrainingArguments(
    "out", max_steps=4, save_steps=2, per_device_train_batch_size=2, learning_rate=0.01, report_to=[]
)
Trainer(model=model, args=arguments, train_dataset=rows).train(checkpoint)
