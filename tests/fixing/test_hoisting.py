import pytest

from fsdplint_rules.intents import Hoist, Insert, Replace, SetKeyword
from tests.fixing.sources import expect

GATHER = "model.state_dict()"
RANK = "rank == 0"


def hoist(*calls, guards=(RANK,)):
    return lambda s: tuple(Hoist(s.site(call), tuple(map(s.site, guards))) for call in calls or [GATHER])


SAFE = {
    "the write stays guarded": (
        """
          def save(model):
        +     state_dict = model.state_dict()
              # one writer
              if rank == 0:
                  os.makedirs("out")
        -         torch.save(model.state_dict(), "out/a.pt")  # final
        +         torch.save(state_dict, "out/a.pt")  # final
        """,
        hoist(),
    ),
    "an assignment moves whole, with its comments": (
        """
        + # slow
        + weights = model.state_dict()  # all of it
          if rank == 0:
        -     # slow
        -     weights = model.state_dict()  # all of it
              torch.save(weights, path)
        """,
        hoist(),
    ),
    "a variable that other ranks read keeps its value there": (
        """
          state_dict = None
        + full_state_dict = model.state_dict()
          if rank == 0:
        -     state_dict = model.state_dict()
        +     state_dict = full_state_dict
          if state_dict is not None:
              torch.save(state_dict, path)
        """,
        hoist(),
    ),
    "the other operands of `and` stay, and the copy is freed": (
        """
          for step in range(9):
        -     if rank == 0 and step % 3 == 0:  # rarely
        -         note = '''a
        +     if step % 3 == 0:  # rarely
        +         state_dict = model.state_dict()
        +         if rank == 0:
        +             note = '''a
          b'''
        -         torch.save(model.state_dict(), path)
        +             torch.save(state_dict, path)
        +         del state_dict
        """,
        hoist(),
    ),
    "a whole test may be given as the guard": (
        """
        - if due and rank == 0:
        + if due:
              fabric.save(path, state)
        """,
        hoist("fabric.save(path, state)", guards=["due and rank == 0"]),
    ),
    "a nested test is made by all ranks": (
        """
        + if a or b:
        +     state_dict = model.state_dict()
          if rank == 0:
              print("done")
              if a or b:
        -         torch.save(model.state_dict(), path)
        +         torch.save(state_dict, path)
        """,
        hoist(),
    ),
    "an elif needs the branches above it to fail": (
        """
        + if mode != "none" and (a or b):
        +     state_dict = model.state_dict()
          if mode == "none":
              pass
          elif rank == 0 and (a or b):
        -     torch.save(model.state_dict(), path)
        +     torch.save(state_dict, path)
        """,
        hoist(),
    ),
    "an else branch": (
        """
        + fabric.save(path, state)
          if rank != 0:
              print("waiting")
        - else:
        -     fabric.save(path, state)
        """,
        hoist("fabric.save(path, state)", guards=["rank != 0"]),
    ),
    "an else branch that is left alone": (
        """
        + fabric.save(path, state)
          if rank == 0:
        -     fabric.save(path, state)
        +     pass
          else:
              print("waiting")
        """,
        hoist("fabric.save(path, state)"),
    ),
    "a guard with nothing left in it goes, but not its comments": (
        """
          def end(self):
              # keep one for each epoch
        -     if self.trainer.is_global_zero:  # one writer
        -         self.trainer.save_checkpoint(
        -             f"{self.epoch}.ckpt"
        -         )
        +     # one writer
        +     self.trainer.save_checkpoint(
        +         f"{self.epoch}.ckpt"
        +     )
        """,
        hoist("self.trainer.save_checkpoint(...", guards=["self.trainer.is_global_zero"]),
    ),
    "an early return, and another after it": (
        """
          def save(model):
              '''Write.'''
        +     if path:
        +         state_dict = model.state_dict()
              if rank != 0:
                  return
              if not path:
                  return
        -     torch.save(model.state_dict(), path)
        +     torch.save(state_dict, path)
        """,
        hoist(guards=["rank != 0"]),
    ),
    "an early continue with `or`": (
        """
          for step in range(steps):
        +     if not (step % 5):
        +         state_dict = model.state_dict()
              if rank != 0 or step % 5:
        +         state_dict = None
                  continue
        -     torch.save(model.state_dict(), path)
        +     torch.save(state_dict, path)
        +     state_dict = None
        """,
        hoist(guards=["rank != 0"]),
    ),
    "a conditional expression": (
        """
        + state_dict = model.state_dict()
        - state = model.state_dict() if rank == 0 else None
        + state = state_dict if rank == 0 else None
        """,
        hoist(),
    ),
    "a guard on one line": (
        """
        + state_dict = model.state_dict()
        - if rank == 0: torch.save(model.state_dict(), path)
        + if rank == 0: torch.save(state_dict, path)
        """,
        hoist(),
    ),
    "a comprehension goes whole": (
        """
        + gathered = {k: v.full_tensor() for k, v in shards.items()}
          if rank == 0:
        -     torch.save({k: v.full_tensor() for k, v in shards.items()}, path)
        +     torch.save(gathered, path)
        """,
        hoist("v.full_tensor()"),
    ),
    "the state dict type goes along, the open file does not": (
        """
        + with FSDP.state_dict_type(model, FULL):
        +     state_dict = model.state_dict()
          if rank == 0:
              with FSDP.state_dict_type(model, FULL), open(path, "wb") as f:
        -         torch.save(model.state_dict(), f)
        +         torch.save(state_dict, f)
        """,
        hoist(),
    ),
    "a with block that is emptied goes": (
        """
        + with torch.no_grad():
        +     weights = model.state_dict()
          if rank == 0:
        -     with torch.no_grad():
        -         weights = model.state_dict()
              torch.save(weights, path)
        """,
        hoist(),
    ),
    "a gathering context goes around the guard": (
        """
        - if rank == 0:
        -     with FSDP.summon_full_params(model):
        + with FSDP.summon_full_params(model):
        +     if rank == 0:
                  torch.save(dict(model.named_parameters()), path)
        """,
        hoist("FSDP.summon_full_params(model)"),
    ),
    "two gathers": (
        """
        + state_dict = model.state_dict()
        + optimizer_state = FSDP.optim_state_dict(model, opt)
          if rank == 0:
        -     torch.save([model.state_dict(), FSDP.optim_state_dict(model, opt)], path)
        +     torch.save([state_dict, optimizer_state], path)
        """,
        hoist(GATHER, "FSDP.optim_state_dict(model, opt)"),
    ),
    "a function of the same file": (
        """
          def gather(model):
              return model
          def save(model):
        +     gathered = gather(model)
              if rank == 0:
        -         write(gather(model))
        +         write(gathered)
        """,
        hoist("gather(model)"),
    ),
    "two statements": (
        """
        - if rank == 0:
        -     accelerator.wait_for_everyone()
        -     accelerator.save_state(path)
        + accelerator.wait_for_everyone()
        + accelerator.save_state(path)
        """,
        hoist("accelerator.wait_for_everyone()", "accelerator.save_state(path)"),
    ),
    "a barrier stays after the write": (
        """
        + state_dict = model.state_dict()
          if rank == 0:
        -     torch.save(model.state_dict(), path)
        -     dist.barrier()
        +     torch.save(state_dict, path)
        + dist.barrier()
        """,
        hoist(GATHER, "dist.barrier()"),
    ),
    "a barrier in the middle cuts the block": (
        """
          if rank == 0:
              write()
        -     dist.barrier()
        + dist.barrier()
        + if rank == 0:
              upload()
        """,
        hoist("dist.barrier()"),
    ),
    "ranks that return early wait there": (
        """
          def save():
              if rank != 0:
        +         dist.barrier()
                  return
              write()
              dist.barrier()
        """,
        hoist("dist.barrier()", guards=["rank != 0"]),
    ),
    "so does a rank that returns from its own block": (
        """
          def save():
              if rank == 0:
                  if exists(path):
        +             dist.barrier()
                      return
                  write()
              dist.barrier()
        """,
        hoist("dist.barrier()"),
    ),
    "a model that each rank builds in its own way": (
        """
          if rank == 0:
              model = pretrained(name)
          else:
              model = empty(name)
        + state_dict = model.state_dict()
          if rank == 0:
        -     torch.save(model.state_dict(), path)
        +     torch.save(state_dict, path)
        """,
        lambda s: Hoist(s.site(GATHER), (s.site(RANK, 1),)),
    ),
    "new code that communicates": (
        """
        + state_dict = model.state_dict()
          if rank == 0:
        -     torch.save({"model": model}, path)
        +     torch.save({"model": state_dict}, path)
        """,
        lambda s: Replace(s.part("model"), "{0}.state_dict()", (s.part("model"),), s.at("torch.save(...", RANK)),
    ),
    "new code above the guard stays where it is": (
        """
        - state = {"model": model}
        + state = {"model": model.state_dict()}
          if rank == 0:
              torch.save(state, path)
        """,
        lambda s: Replace(s.part("model"), "{0}.state_dict()", (s.part("model"),), s.at("torch.save(...", RANK)),
    ),
    "a new keyword that communicates": (
        """
        + state_dict = accelerator.get_state_dict(model)
          if rank == 0:
        -     inner.save_pretrained(path)
        +     inner.save_pretrained(path, state_dict=state_dict)
        """,
        lambda s: SetKeyword(
            s.site("inner.save_pretrained(path)"),
            "state_dict",
            "accelerator.get_state_dict(model)",
            collective=s.at("inner.save_pretrained(path)", RANK),
        ),
    ),
}

UNSAFE = {
    "a test of an argument, with no caller in view": (
        """
          def save(model, due):
        -     if rank == 0 and due:
        -         f(model.state_dict())
        +     if due:
        +         state_dict = model.state_dict()
        +         if rank == 0:
        +             f(state_dict)
        """,
        hoist(),
    ),
    "the arguments are made under the guard": (
        """
        + path = f"{folder}/{step}"
          if rank == 0:
        -     path = f"{folder}/{step}"
              os.makedirs(path)
        -     fabric.save(path, state)
        + fabric.save(path, state)
        + if rank == 0:
              print(path)
        """,
        hoist("fabric.save(path, state)"),
    ),
    "old checkpoints are pruned first": (
        """
        + if due:
        +     path = f"out/{step}"
          if rank == 0:
              if due:
                  os.remove(oldest)
        -         path = f"out/{step}"
        -         fabric.save(path, state)
        + if due:
        +     fabric.save(path, state)
          path = "final"
          print(path)
        """,
        hoist("fabric.save(path, state)"),
    ),
    "work between an early return and the save": (
        """
          def save(path, state):
        -     if rank != 0:
        -         return
        -     os.makedirs(path)
        +     if rank == 0:
        +         os.makedirs(path)
              fabric.save(path, state)
        +     if rank != 0:
        +         return
              upload(path)
        """,
        hoist("fabric.save(path, state)", guards=["rank != 0"]),
    ),
    "the model is changed first": (
        """
          if rank == 0:
              merge(model)
        + state_dict = model.state_dict()
        + if rank == 0:
        -     torch.save(model.state_dict(), path)
        +     torch.save(state_dict, path)
        """,
        hoist(),
    ),
    "an error is no longer caught": (
        """
        + state_dict = model.state_dict()
          if rank == 0:
              try:
        -         torch.save(model.state_dict(), path)
        +         torch.save(state_dict, path)
              except OSError:
                  pass
        """,
        hoist(),
    ),
    "an argument comes from unknown code": (
        """
        - if rank == 0:
        -     fabric.save(next_path(), state)
        + fabric.save(next_path(), state)
        """,
        hoist("fabric.save(next_path(), state)"),
    ),
    "the guard may test more than the rank": (
        """
        + state_dict = model.state_dict()
          if sink is not None:
        -     torch.save(model.state_dict(), sink)
        +     torch.save(state_dict, sink)
        """,
        hoist(guards=["sink is not None"]),
    ),
}

SAVE = "fabric.save(path, state)"
REFUSED = {
    "a guard in the caller": (
        "def save():\n    torch.save(model.state_dict(), path)\nif rank == 0:\n    save()",
        hoist(),
    ),
    "a decorator": ("@only_first\ndef save():\n    f(model.state_dict())", hoist(guards=["only_first"])),
    "a loop": ("if rank == 0:\n    for path in paths:\n        f(model.state_dict())", hoist()),
    "a lambda": ("if rank == 0:\n    later(lambda: model.state_dict())", hoist()),
    "an unknown context": ("if rank == 0:\n    with ema.swapped():\n        f(model.state_dict())", hoist()),
    "a save whose errors are caught": (
        f"if rank == 0:\n    try:\n        {SAVE}\n    finally:\n        f()",
        hoist(SAVE),
    ),
    "a file test": ("if rank == 0 and not os.path.exists(path):\n    f(model.state_dict())", hoist()),
    "a test of what one rank computed": (
        "if rank == 0:\n    better = evaluate() < best\n    if better:\n        f(model.state_dict())",
        hoist(),
    ),
    "a test of what one rank keeps": (
        "for loss in losses:\n    if rank == 0 and loss < best:\n        f(model.state_dict())\n        best = loss",
        hoist(),
    ),
    "a name that one rank binds": (
        f"def f():\n    if is_main:\n        path = g()\n    if rank == 0:\n        {SAVE}",
        hoist(SAVE),
    ),
    "a name that is None on other ranks": (f"path = g() if is_main else None\nif rank == 0:\n    {SAVE}", hoist(SAVE)),
    "an attribute that one rank sets in another method": (
        "class T:\n    def start(self):\n        if self.rank == 0:\n            self.path = g()\n"
        "    def end(self):\n        if rank == 0:\n            fabric.save(self.path)",
        hoist("fabric.save(self.path)"),
    ),
    "a tracker's folder": ("if rank == 0:\n    fabric.save(wandb.run.dir)", hoist("fabric.save(wandb.run.dir)")),
    "a payload that one rank fills": (f"state = {{}}\nif rank == 0:\n    state['a'] = 1\n    {SAVE}", hoist(SAVE)),
    "a flag that holds more than the rank": (
        "due = rank == 0 and step % 9 == 0\nif due:\n    f(model.state_dict())",
        lambda s: Hoist(s.site(GATHER), (s.site("due", 1),)),
    ),
    "a predicate that may": ("if should_save(step):\n    f(model.state_dict())", hoist(guards=["should_save(step)"])),
    "a rank test that was not named": (
        "if local_rank == 0:\n    if rank == 0:\n        f(model.state_dict())",
        hoist(),
    ),
    "an exit under unknown conditions": (
        "def f():\n    if rank == 0:\n        try:\n            g()\n        except OSError:\n            return\n"
        "        h(model.state_dict())",
        hoist(),
    ),
    "new code in a function that a guard calls": (
        "def save():\n    torch.save(model, path)\nif rank == 0:\n    save()",
        lambda s: Replace(s.part("model"), "model.state_dict()", (), s.at("torch.save(...", RANK, chain=["save()"])),
    ),
    "new code under a rank test of its own": (
        "if is_main:\n    state = [model]\ntorch.save(state, path)",
        lambda s: Replace(s.part("model"), "model.state_dict()", (), s.at("torch.save(...")),
    ),
    "a new statement under the guard": (
        "if rank == 0:\n    write()",
        lambda s: Insert(s.site("write()"), "dist.barrier()", collective=s.at("write()", RANK)),
    ),
    "a new statement after a block that returns": (
        "def f():\n    if rank == 0:\n        if done:\n            return\n        write()\n    read()",
        lambda s: Insert(s.site(RANK), "dist.barrier()", collective=s.at("read()")),
    ),
}


@pytest.mark.parametrize("name", SAFE)
def test_safe(name):
    expect(*SAFE[name])


@pytest.mark.parametrize("name", UNSAFE)
def test_unsafe(name):
    expect(*UNSAFE[name], safe=False)


@pytest.mark.parametrize("name", REFUSED)
def test_no_fix(name):
    expect(*REFUSED[name])
