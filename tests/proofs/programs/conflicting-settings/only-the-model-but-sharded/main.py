from transformers import Trainer, TrainingArguments

from tiny_llama import DATASET, build_llama

args = TrainingArguments(output_dir="out", max_steps=1, save_steps=1, save_only_model=True, report_to=[])  #!
Trainer(model=build_llama(), args=args, train_dataset=DATASET).train()
