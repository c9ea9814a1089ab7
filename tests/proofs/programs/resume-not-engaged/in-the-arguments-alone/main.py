import os
import shutil

from tiny_llama import DATASET, build_llama
from transformers import Trainer, TrainingArguments
from transformers.trainer_utils import get_last_checkpoint


def run():
    last = get_last_checkpoint("out") if os.path.isdir("out") else None
    arguments = TrainingArguments("out", max_steps=4, save_steps=2, learning_rate=0.01, report_to=[], resume_from_checkpoint=last)
    trainer = Trainer(build_llama(), arguments, train_dataset=DATASET)
    trainer.train()  #-
    #+ trainer.train(resume_from_checkpoint=last)
    return trainer


run()
shutil.rmtree("out/checkpoint-4")
written = os.stat("out/checkpoint-2/optimizer.pt").st_mtime_ns
run()
assert os.stat("out/checkpoint-2/optimizer.pt").st_mtime_ns == written, "it started over"
