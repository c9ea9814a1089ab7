from transformers import Trainer, TrainingArguments

from tiny_llama import DATASET, build_llama

args = TrainingArguments(
    output_dir="out",
    gradient_checkpointing=True,  #-
    max_steps=1,
    save_strategy="no",
    report_to=[],
)
Trainer(model=build_llama(), args=args, train_dataset=DATASET).train()
