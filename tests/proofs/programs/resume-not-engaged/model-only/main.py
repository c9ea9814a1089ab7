import os
import shutil

import torch
from tiny_llama import DATASET, build_llama
from transformers import Trainer, TrainingArguments
from transformers.trainer_utils import get_last_checkpoint


def run():
    last = get_last_checkpoint("out") if os.path.isdir("out") else None
    arguments = TrainingArguments("out", max_steps=4, save_steps=2, learning_rate=0.01, report_to=[], save_only_model=True)  #-
    #+ arguments = TrainingArguments("out", max_steps=4, save_steps=2, learning_rate=0.01, report_to=[])
    trainer = Trainer(build_llama(), arguments, train_dataset=DATASET)
    trainer.train(resume_from_checkpoint=last)
    return trainer


unbroken = run().model.state_dict()
shutil.rmtree("out/checkpoint-4")
torch.testing.assert_close(run().model.state_dict(), unbroken)
