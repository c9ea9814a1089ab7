# fsdplint's own guard. A file that is handed a Checkpointer need not import it.
hints: [fsdplint, after_step]
names:
  fsdplint.runtime.save: {effect: guard_save}
  fsdplint.runtime.preflight: {effect: guard_save, rehearses: true, args: {path: "1:directory"}}
  fsdplint.runtime.sanitize: {effect: guard_save, rehearses: true, args: {path: ""}}
  fsdplint.runtime.export: {effect: guard_save, args: {payload: "0:model"}}
  fsdplint.runtime.load: {effect: guard_load}

  fsdplint.runtime.Checkpointer: {effect: checkpointer, entry: "step-{:08d}"}
  fsdplint.runtime.Checkpointer.resume: {effect: checkpointer_load}
  fsdplint.runtime.Checkpointer.save: {effect: checkpointer_save}
  fsdplint.runtime.Checkpointer.after_step: {effect: checkpointer_save, decides: true}
  fsdplint.runtime.Checkpointer.wait steps close: {effect: checkpointer_local}
