"""Transformers' or Lightning's Trainer under FSDP, as its manual has it. Each resumes exactly."""

import sys

import torch

checkpoint = sys.argv[-1] if "--resume" in sys.argv else None
torch.manual_seed(0)
tokens = torch.randint(64, (16, 8))

if "transformers" in sys.argv:
    from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=64, attention_dropout=0.2, **sizes))
    rows = [{"input_ids": row, "labels": row} for row in tokens]
    settings = {"max_steps": 4, "per_device_train_batch_size": 2, "bf16": True, "gradient_checkpointing": True}
    arguments = TrainingArguments("run", save_steps=2, eval_strategy="steps", eval_steps=2, report_to=[], **settings)
    Trainer(model=model, args=arguments, train_dataset=rows, eval_dataset=rows).train(checkpoint)
else:
    import lightning as L
    from lightning.pytorch.callbacks import ModelCheckpoint
    from lightning.pytorch.strategies import FSDPStrategy

    class Task(L.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = torch.nn.Sequential(torch.nn.Embedding(64, 8), torch.nn.Linear(8, 64))

        def training_step(self, batch, index):
            return torch.nn.functional.cross_entropy(self.net(batch).flatten(0, 1), batch.flatten())

        def validation_step(self, batch, index):
            self.log("loss", self.training_step(batch, index), sync_dist=True)

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters(), 1e-2)

    strategy = FSDPStrategy(auto_wrap_policy={torch.nn.Linear}, state_dict_type="sharded")
    saver = ModelCheckpoint("run", save_top_k=-1)
    loader = torch.utils.data.DataLoader(tokens, batch_size=2)
    trainer = L.Trainer(devices=8, strategy=strategy, precision="bf16-mixed", max_epochs=2, callbacks=[saver])
    trainer.fit(Task(), loader, loader, ckpt_path=checkpoint)
