# Three rules of the kind that a team would write for itself, so that Semgrep has comparable work to do.
rules:
  - id: gather-under-rank-test
    languages: [python]
    severity: ERROR
    message: Only one rank gathers the state dict.
    pattern: |
      if $RANK == 0:
          ...
          <... $MODEL.state_dict() ...>
  - id: optimizer-before-wrap
    languages: [python]
    severity: ERROR
    message: The optimizer is built before the model is sharded.
    pattern: |
      $OPTIMIZER = $CLASS($MODEL.parameters(), ...)
      ...
      fully_shard($MODEL, ...)
  - id: model-in-checkpoint
    languages: [python]
    severity: ERROR
    message: The module itself is saved.
    pattern: |
      torch.save({..., "model": model, ...}, ...)
