code: FSDP112
name: save-writes-nothing
summary: A final save returns without writing any weights.
runs: [static, watch]
messages:
  sharded: >-
    With a sharded state dict type, `save_model` returns normally and writes no weights, so the trained model is silently
    not exported. Call `trainer.accelerator.state.fsdp_plugin.set_state_dict_type("FULL_STATE_DICT")` first.
what: |
  `save_model` of Transformers' Trainer while FSDP's state dict type is not `FULL_STATE_DICT`. A launcher config with
  `fsdp_version: 2` and no `fsdp_state_dict_type` is sharded too.
why: |
  The Trainer writes the model only for a full state dict, and says nothing otherwise. The job ends well, and the output
  folder has no model in it.
bad: |
  args = TrainingArguments("out", fsdp="full_shard", fsdp_config={"state_dict_type": "SHARDED_STATE_DICT"})
  trainer = transformers.Trainer(model=nn.Linear(8, 8), args=args)
  trainer.train()
  trainer.save_model("final")
good: |
  args = TrainingArguments("out", fsdp="full_shard", fsdp_config={"state_dict_type": "SHARDED_STATE_DICT"})
  trainer = transformers.Trainer(model=nn.Linear(8, 8), args=args)
  trainer.train()
  trainer.accelerator.state.fsdp_plugin.set_state_dict_type("FULL_STATE_DICT")
  trainer.save_model("final")
fix: unsafe
fix_safety: |
  The fix switches the type before the save. It is unsafe: rank 0 needs memory for the whole model, and later checkpoints
  are full too.
when_to_ignore: |
  When you merge the last sharded checkpoint afterwards, and do not rely on this call.
versions: Seen on Transformers 4.57 and 5.27.
