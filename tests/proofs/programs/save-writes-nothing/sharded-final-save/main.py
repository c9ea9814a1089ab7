import os

from transformers import Trainer, TrainingArguments

from tiny_llama import DATASET, build_llama

args = TrainingArguments(output_dir="out", max_steps=1, save_strategy="no", report_to=[])
trainer = Trainer(model=build_llama(), args=args, train_dataset=DATASET)
trainer.train()
#+ trainer.accelerator.state.fsdp_plugin.set_state_dict_type("FULL_STATE_DICT")
trainer.save_model("final")  #!
trainer.accelerator.wait_for_everyone()
assert os.path.exists("final/model.safetensors"), "no model was written"
