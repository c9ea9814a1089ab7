code: FSDP309
name: resume-not-engaged
summary: A job that is meant to resume starts over.
runs: [static, watch]
messages:
  found: >-
    The program looks up its newest checkpoint, but `train` is not given it. A job that is started again silently begins
    at step 0 with a new optimizer, and writes over the earlier checkpoints. Pass it as `resume_from_checkpoint`.
  argument: >-
    `{option}` does not reach this call, and the Trainer never reads it from its arguments. A job that is told to resume
    silently begins at step 0. Pass it to `train` as `resume_from_checkpoint`.
  weights: >-
    `{option}` goes to `load_from_checkpoint`, which restores the weights alone. The epoch, the optimizer and the schedule
    silently start over. Pass the path to `fit` as `ckpt_path`.
  unused: >-
    Nothing reads the option `{option}`. A job that is told to resume silently starts over. Load the checkpoint that it
    asks for, or remove it.
  model-only: >-
    The Trainer resumes from its own checkpoints, but `save_only_model` leaves the optimizer and the scheduler out of
    them. A resumed run keeps its step, and silently warms up again with empty moments. Turn `save_only_model` off.
  swallowed: >-
    This handler takes any error in loading the checkpoint, and training goes on from the start. A damaged file or a
    changed key then costs the whole run, whose checkpoints are written over. Catch only `FileNotFoundError`, or raise.
what: |
  Ways in which a resume is asked for and does not happen:

  - the newest checkpoint of a Trainer's output folder is looked up, and `train()` is not given it;
  - `resume_from_checkpoint` is set in `TrainingArguments` alone;
  - an option such as `--resume` goes only to `load_from_checkpoint`, or nothing reads it;
  - a Trainer with `save_only_model` resumes from its own checkpoints;
  - a handler swallows every error of the load, and the run starts over.

  A handler for a missing file, one that tries another way to load, and `load_from_checkpoint` for fine-tuning are not
  reported.
why: |
  The job starts and its loss falls, so the restart goes unnoticed until its checkpoints have replaced those of the first
  run.
bad: |
  from transformers import AutoModelForCausalLM, Trainer, TrainingArguments
  from transformers.trainer_utils import get_last_checkpoint

  last = get_last_checkpoint("out")
  trainer = Trainer(AutoModelForCausalLM.from_pretrained("base"), TrainingArguments(output_dir="out"))
  trainer.train()
good: |
  from transformers import AutoModelForCausalLM, Trainer, TrainingArguments
  from transformers.trainer_utils import get_last_checkpoint

  last = get_last_checkpoint("out")
  trainer = Trainer(AutoModelForCausalLM.from_pretrained("base"), TrainingArguments(output_dir="out"))
  trainer.train(resume_from_checkpoint=last)
fix: unsafe
fix_safety: |
  The fixes pass the checkpoint to `train` or `fit`, or turn `save_only_model` off. They are unsafe, since the job then
  does other work or writes more. An unread option and a handler have no fix.
when_to_ignore: |
  When the newest checkpoint is meant only as the starting weights of a new run.
versions: Every release of torch, Lightning and Transformers.
